#include "profiler/cli/inputs.h"

#include <math.h>
#include <string.h>

#include "profiler/base/error.h"
#include "profiler/cli/input_file.h"
#include "profiler/sources/perf_data/perf_data.h"
#include "report/capture/capture.h"
#include "report/formats/folded.h"
#include "report/formats/foreign.h"
#include "report/formats/perf_script.h"
#include "report/formats/pprof.h"
#include "report/model/values.h"
#include "report/tables/contents.h"

void inputs_add_options(struct inputs *inputs, struct command_line *line)
{
	const GOptionEntry entries[] = {
		LIST_OPTION("pid", 'p', &inputs->pids, "PID[,PID...]", "Keep only these processes"),
		FLAG_OPTION("descendants", 0, &inputs->takes_descendants,
			    "With --pid, keep their descendants too"),
		LIST_OPTION("tid", 't', &inputs->tids, "TID[,TID...]", "Keep only these threads"),
		TEXT_OPTION("comm", 0, &inputs->comm, "REGEX",
			    "Keep only processes and threads with a matching name"),
		TEXT_OPTION("from", 0, &inputs->from, "TIME", "Drop samples before this time"),
		TEXT_OPTION("to", 0, &inputs->to, "TIME", "Drop samples from this time on"),
		TEXT_OPTION("focus", 0, &inputs->focus, "REGEX",
			    "Keep only stacks with a matching frame"),
		TEXT_OPTION("ignore", 0, &inputs->ignore, "REGEX",
			    "Drop stacks with a matching frame"),
		FLAG_OPTION("no-kernel", 0, &inputs->drops_kernel,
			    "Charge kernel frames to their caller in user space"),
		TEXT_OPTION("event", 'e', &inputs->event, "EVENT",
			    "Which event of a perf.data (default: its first)"),
		LIST_OPTION("binaries", 0, &inputs->binary_directories, "DIR",
			    "Look here for binaries that have moved"),
	};

	command_line_add(line, entries, G_N_ELEMENTS(entries));
	unwind_arguments_add(&inputs->unwind, line);
	unwind_arguments_add_stitch(&inputs->unwind, line);
	inputs->filter.pids = g_array_new(false, false, sizeof(int));
	inputs->filter.tids = g_array_new(false, false, sizeof(int));
}

void inputs_clear(struct inputs *inputs)
{
	g_strfreev(inputs->pids);
	g_strfreev(inputs->tids);
	g_free(inputs->from);
	g_free(inputs->to);
	g_free(inputs->focus);
	g_free(inputs->ignore);
	g_free(inputs->comm);
	g_free(inputs->event);
	g_clear_pointer(&inputs->late_namer, late_namer_free);
	g_clear_pointer(&inputs->pipeline.folders, folders_free);
	g_strfreev(inputs->directories);
	g_strfreev(inputs->binary_directories);
	g_clear_pointer(&inputs->filter.comm, g_regex_unref);
	unwind_arguments_clear(&inputs->unwind);
	g_array_unref(inputs->filter.pids);
	g_array_unref(inputs->filter.tids);
	g_clear_pointer(&inputs->filter.focus, g_regex_unref);
	g_clear_pointer(&inputs->filter.ignore, g_regex_unref);
}

static bool parse_pattern(const char *option, const char *text, GRegex **ret, GError **error)
{
	g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
	g_autoptr(GError) cause = NULL;

	return !text || (*ret = g_regex_new(valid, 0, 0, &cause)) ||
	       fail_usage(error, "%s takes a regular expression: %s", option, cause->message);
}

static void prepare_naming(struct inputs *inputs)
{
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();
	struct pipeline_options *pipeline = &inputs->pipeline;
	const char *none[] = { NULL }, *servers = g_getenv("DEBUGINFOD_URLS");

	if (inputs->unwind.debug_directories || inputs->binary_directories) {
		g_strv_builder_addv(all, (const char **)inputs->unwind.debug_directories ?: none);
		g_strv_builder_addv(all, (const char **)inputs->binary_directories ?: none);
		pipeline->naming.debug_directories = inputs->directories = g_strv_builder_end(all);
		pipeline->folders = folders_new(inputs->directories);
	}
	if (pipeline->folders || (servers && servers[0]))
		inputs->late_namer = late_namer_new(&pipeline->naming, pipeline->folders);
}

bool inputs_check(struct inputs *inputs, GError **error)
{
	struct filter *filter = &inputs->filter;

	if (!parse_ids("--pid", inputs->pids, filter->pids, error) ||
	    !parse_ids("--tid", inputs->tids, filter->tids, error) ||
	    !parse_time("--from", inputs->from, &filter->from_ns, error) ||
	    !parse_time("--to", inputs->to, &filter->to_ns, error) ||
	    !parse_pattern("--focus", inputs->focus, &filter->focus, error) ||
	    !parse_pattern("--ignore", inputs->ignore, &filter->ignore, error) ||
	    !parse_pattern("--comm", inputs->comm, &filter->comm, error) ||
	    !check_directories("--binaries", inputs->binary_directories, error) ||
	    !unwind_arguments_read(&inputs->unwind, &inputs->pipeline, error))
		return false;
	if (inputs->takes_descendants && !inputs->pids)
		return fail_usage(error, "--descendants needs --pid");
	filter->takes_descendants = inputs->takes_descendants;
	prepare_naming(inputs);
	return !inputs->to || filter->to_ns > filter->from_ns ||
	       fail_usage(error, "--to must be later than --from, and than 0");
}

static bool read_perf_data(struct inputs *inputs, struct input_file *file, const char *path,
			   struct profile *profile, GError **error)
{
	struct pipeline_options options = inputs->pipeline;
	struct pipeline *pipeline;
	struct perf_data *data;
	struct event_sink sink;
	bool is_read;

	/* A pipe's format streams, but seeking spares reading the unused part of each stack. */
	if ((!perf_data_is_streamed(file->head) || input_file_is_plain(file)) &&
	    !input_file_make_seekable(file, path, error))
		return false;
	data = perf_data_open(file->stream, path, inputs->event, error);
	if (!data)
		return false;
	options.naming.kernel = perf_data_kernel(data);
	options.recorded_at = S_ISREG(file->status.st_mode) ? file->status.st_mtime : 0;
	pipeline = pipeline_new(profile, &options);
	sink = pipeline_sink(pipeline);
	is_read = perf_data_read(data, &sink, read_progress_show, &inputs->progress, error);
	if (is_read) {
		pipeline_finish(pipeline, 0);
		perf_data_describe(data, profile);
		pipeline_report_binaries(pipeline);
		summary_add(&inputs->summary, pipeline_counts(pipeline), profile);
	}
	pipeline_free(pipeline);
	perf_data_free(data);
	return is_read;
}

static bool read_capture(struct inputs *inputs, FILE *in, const char *path, struct profile *profile,
			 GError **error)
{
	g_autofree char *warning = NULL;

	profile->allows_duplicates = profile->borrows_strings;
	if (!capture_read(in, path, profile, &warning, error))
		return false;
	if (warning)
		say("%s", warning);
	if (inputs->late_namer)
		late_namer_name(inputs->late_namer, profile);
	return true;
}

static bool read_by_format(struct inputs *inputs, struct input_file *file, const char *path,
			   struct profile *profile, GError **error)
{
	const char *head = file->head, *foreign;
	size_t size = file->head_size;

	if (perf_data_has_magic(head))
		return read_perf_data(inputs, file, path, profile, error);
	if (size && memcmp(head, CAPTURE_MAGIC, MIN(size, strlen(CAPTURE_MAGIC))) == 0)
		return read_capture(inputs, file->stream, path, profile, error);
	foreign = foreign_format(head, size);
	if (foreign)
		return fail(error, "cannot read %s: it is %s", path, foreign);
	if (pprof_recognise((const uint8_t *)head, size))
		return pprof_read(file->stream, path, profile, error);
	return (perf_script_recognise(head) ? perf_script_read : folded_read)(file->stream, path,
									      profile, error);
}

static void show_position(void *context, uint64_t position)
{
	struct read_progress *progress = context;

	read_progress_show(progress, position, progress->file_size);
}

/* Damage in the compression is the true cause of whatever the reader then complains of. */
static bool read_input(struct inputs *inputs, const char *path, const char *name,
		       struct profile *profile, GError **error)
{
	struct input_file file = { .on_read = show_position, .context = &inputs->progress };
	bool is_read = input_file_open(&file, path, error);

	inputs->progress.file_size =
		S_ISREG(file.status.st_mode) ? (uint64_t)file.status.st_size : 0;
	if (is_read) {
		is_read = read_by_format(inputs, &file, name, profile, error);
		if (input_file_fault(&file)) {
			g_clear_error(error);
			is_read = fail(error, "cannot read %s: %s", name, input_file_fault(&file));
		}
	}
	input_file_close(&file);
	return is_read;
}

static bool choose_value(const struct inputs *inputs, struct profile *profile, const char *path,
			 GError **error)
{
	if (inputs->event && profile->values->len > 1 && !inputs->view->value)
		return profile_select_value(profile, inputs->event, path, error);
	if (!inputs->view->value && profile->hidden_weight && !inputs->has_listed_values) {
		g_autofree char *others = profile_list_hidden_values(profile);

		say("%s also has %s. To see one of those, give --value", path, others);
	}
	return view_arguments_select(inputs->view, profile, path, error);
}

/* Only a recording of our own has all three, and only since version 1.1 of its format. */
static void mention_missing_identities(struct inputs *inputs, const struct profile *profile,
				       const char *path)
{
	bool lacks_commands = grouping_has(&inputs->view->grouping, GROUP_COMMAND),
	     lacks_cgroups = grouping_has(&inputs->view->grouping, GROUP_CGROUP),
	     lacks_parents = inputs->takes_descendants;

	for (guint id = 0; id < profile->threads->len; id++) {
		lacks_commands &= !profile_thread(profile, id)->command[0];
		lacks_cgroups &= !profile_thread(profile, id)->cgroup[0];
		lacks_parents &= !profile_thread(profile, id)->ancestors[0];
	}
	if (!profile->threads->len || inputs->has_mentioned_identities ||
	    !(lacks_commands || lacks_cgroups || lacks_parents))
		return;
	say("%s does not record its processes' %s", path,
	    lacks_commands  ? "command lines"
	    : lacks_cgroups ? "cgroups"
			    : "parents");
	inputs->has_mentioned_identities = true;
}

/* Takes `empty`, and returns it filled, or NULL. */
static struct profile *read_file(struct inputs *inputs, const char *path, struct profile *empty,
				 GError **error)
{
	g_autofree char *in_folder = g_build_filename(path, "data", NULL);
	const char *name = strcmp(path, "-") == 0 ? "stdin" : path;
	g_autoptr(Profile) profile = empty;

	/* `perf record --threads` writes a folder. */
	if (g_file_test(in_folder, G_FILE_TEST_IS_REGULAR))
		name = path = in_folder;
	profile->keeps_timeline = inputs->needs_timeline || filter_uses_time(&inputs->filter);
	if (!read_input(inputs, path, name, profile, error) ||
	    !choose_value(inputs, profile, name, error))
		return NULL;
	mention_missing_identities(inputs, profile, name);
	inputs->has_listed_values |= profile->hidden_weight != 0;
	inputs->progress.files_done++;
	if (!profile->title[0] && name == path) {
		g_autofree char *base = g_path_get_basename(path);

		profile->title = profile_string(profile, base);
	}
	return g_steal_pointer(&profile);
}

static struct profile *merge_files(struct inputs *inputs, char **paths, GError **error)
{
	struct profile *merged = profile_new();
	struct merger *merger = merger_new(merged, &inputs->filter);
	g_autofree char *contents = NULL;
	const char *first_with_samples = NULL;

	merged->keeps_timeline = inputs->needs_timeline;
	for (; merged && *paths; paths++) {
		g_autoptr(Profile) one = read_file(inputs, *paths, merger_new_input(merger), error);

		if (!one || !merger_add(merger, one, *paths, error)) {
			g_clear_pointer(&merged, profile_free);
		} else if (one->total_weight && !merged->total_weight && !contents) {
			contents = describe_contents(one, &inputs->filter);
			first_with_samples = *paths;
		}
	}
	merger_free(merger);
	if (merged && contents && !merged->total_weight)
		say("the filters left no samples. %s has %s", first_with_samples, contents);
	return merged;
}

struct profile *inputs_read(struct inputs *inputs, char **paths, GError **error)
{
	struct profile *profile;

	inputs->progress = read_progress_begin(g_strv_length(paths));
	profile = !paths[1] && filter_is_empty(&inputs->filter)
			  ? read_file(inputs, paths[0], profile_new(), error)
			  : merge_files(inputs, paths, error);
	status_line_erase();
	if (profile && profile->decimals)
		say("the counts have fractions, so all are multiplied by %.0f",
		    pow(10, profile->decimals));
	return profile;
}
