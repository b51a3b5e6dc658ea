#include "profiler/cli/inputs.h"

#include <errno.h>
#include <string.h>

#include "profiler/base/error.h"
#include "profiler/names/late_names.h"
#include "profiler/sources/perf_data/perf_data.h"
#include "report/capture/capture.h"
#include "report/formats/folded.h"

void inputs_add_options(struct inputs *inputs, struct command_line *line)
{
	const GOptionEntry entries[] = {
		LIST_OPTION("pid", 'p', &inputs->pids, "PID[,PID...]", "Keep only these processes"),
		LIST_OPTION("tid", 't', &inputs->tids, "TID[,TID...]", "Keep only these threads"),
		TEXT_OPTION("from", 0, &inputs->from, "TIME", "Drop samples before this time"),
		TEXT_OPTION("to", 0, &inputs->to, "TIME", "Drop samples from this time on"),
		TEXT_OPTION("focus", 0, &inputs->focus, "REGEX",
			    "Keep only stacks with a matching frame"),
		TEXT_OPTION("ignore", 0, &inputs->ignore, "REGEX",
			    "Drop stacks with a matching frame"),
		TEXT_OPTION("event", 'e', &inputs->event, "EVENT",
			    "Which event of a perf.data (default: its first)"),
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
	g_free(inputs->event);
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

bool inputs_check(struct inputs *inputs, GError **error)
{
	struct filter *filter = &inputs->filter;

	if (!parse_ids("--pid", inputs->pids, filter->pids, error) ||
	    !parse_ids("--tid", inputs->tids, filter->tids, error) ||
	    !parse_time("--from", inputs->from, &filter->from_ns, error) ||
	    !parse_time("--to", inputs->to, &filter->to_ns, error) ||
	    !parse_pattern("--focus", inputs->focus, &filter->focus, error) ||
	    !parse_pattern("--ignore", inputs->ignore, &filter->ignore, error) ||
	    !unwind_arguments_read(&inputs->unwind, &inputs->pipeline, error))
		return false;
	return !inputs->to || filter->to_ns > filter->from_ns ||
	       fail_usage(error, "--to must be later than --from, and than 0");
}

static bool read_perf_data(struct inputs *inputs, FILE *in, const char *path,
			   struct profile *profile, GError **error)
{
	struct perf_data *data = perf_data_open(in, path, inputs->event, error);
	struct pipeline_options options = inputs->pipeline;
	struct pipeline *pipeline;
	struct event_sink sink;
	bool is_read;

	if (!data)
		return false;
	options.naming.kernel = perf_data_kernel(data);
	options.recorded_at = perf_data_time(data);
	pipeline = pipeline_new(profile, &options);
	sink = pipeline_sink(pipeline);
	is_read = perf_data_read(data, &sink, error);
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

static bool read_stream(struct inputs *inputs, FILE *in, const char *path, struct profile *profile,
			GError **error)
{
	char start[8] = { 0 };
	size_t size = fread(start, 1, sizeof(start), in);
	g_autofree char *warning = NULL;

	if (ferror(in))
		return fail(error, "cannot read %s: %s", path, g_strerror(errno));
	for (size_t at = size; at > 0; at--)
		ungetc((unsigned char)start[at - 1], in);
	if (perf_data_has_magic(start))
		return read_perf_data(inputs, in, path, profile, error);
	if (!size || memcmp(start, CAPTURE_MAGIC, size) != 0)
		return folded_read(in, path, profile, error);
	if (!capture_read(in, path, profile, &warning, error))
		return false;
	if (warning)
		say("%s", warning);
	if (inputs->pipeline.naming.debug_directories)
		name_afterwards(profile, &inputs->pipeline.naming);
	return true;
}

static struct profile *read_file(struct inputs *inputs, const char *path, GError **error)
{
	bool is_stdin = strcmp(path, "-") == 0;
	FILE *in = is_stdin ? stdin : fopen(path, "re");
	g_autoptr(Profile) profile = NULL;
	bool is_read;

	if (!in) {
		fail(error, "cannot read %s: %s", path, g_strerror(errno));
		return NULL;
	}
	profile = profile_new();
	profile->keeps_timeline = inputs->needs_timeline || filter_uses_time(&inputs->filter);
	path = is_stdin ? "stdin" : path;
	is_read = read_stream(inputs, in, path, profile, error) &&
		  view_arguments_select(inputs->view, profile, path, error);
	if (!is_stdin)
		fclose(in);
	if (!profile->title[0] && !is_stdin) {
		g_autofree char *name = g_path_get_basename(path);

		profile->title = profile_string(profile, name);
	}
	return is_read ? g_steal_pointer(&profile) : NULL;
}

struct profile *inputs_read(struct inputs *inputs, char **paths, GError **error)
{
	struct profile *merged;
	struct merger *merger;
	bool has_samples = false;

	if (!paths[1] && filter_is_empty(&inputs->filter))
		return read_file(inputs, paths[0], error);
	merged = profile_new();
	merged->keeps_timeline = inputs->needs_timeline;
	merger = merger_new(merged, &inputs->filter);
	for (; merged && *paths; paths++) {
		g_autoptr(Profile) one = read_file(inputs, *paths, error);

		if (one && merger_add(merger, one, *paths, error))
			has_samples |= one->total_weight != 0;
		else
			g_clear_pointer(&merged, profile_free);
	}
	merger_free(merger);
	if (merged && has_samples && !merged->total_weight)
		say("the filters left no samples");
	return merged;
}
