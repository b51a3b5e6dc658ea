#include "profiler/cli/options.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "report/model/values.h"

#define LONGEST_TIME_NS 1e18

void command_line_add(struct command_line *line, const GOptionEntry *entries, size_t count)
{
	if (!line->entries)
		line->entries = g_array_new(true, true, sizeof(GOptionEntry));
	g_array_append_vals(line->entries, entries, (guint)count);
}

static bool takes_value(const struct command_line *line, const char *argument)
{
	for (guint i = 0; i < line->entries->len; i++) {
		const GOptionEntry *entry = &g_array_index(line->entries, GOptionEntry, i);

		if (argument[1] == '-' ? strcmp(argument + 2, entry->long_name) == 0
				       : argument[1] && argument[1] == entry->short_name)
			return entry->arg != G_OPTION_ARG_NONE;
	}
	return false;
}

/*
 * Separates options from operands, and splits "-F99" into "-F" and "99". GOption does not accept
 * that form, which perf's users type, and it would parse the options of the command to be run.
 */
static void split_arguments(const struct command_line *line, char **arguments,
			    GStrvBuilder *options, GStrvBuilder *operands)
{
	g_strv_builder_add(options, g_get_prgname());
	for (; *arguments && strcmp(*arguments, "--") != 0; arguments++) {
		const char *argument = *arguments;

		if (argument[0] != '-' || !argument[1]) {
			if (line->runs_command)
				break;
			g_strv_builder_add(operands, argument);
		} else if (argument[1] != '-' && argument[2] && takes_value(line, argument)) {
			g_strv_builder_add_many(options, (char[]){ '-', argument[1], '\0' },
						argument + 2, NULL);
		} else {
			g_strv_builder_add(options, argument);
			if (takes_value(line, argument) && arguments[1])
				g_strv_builder_add(options, *++arguments);
		}
	}
	if (*arguments && strcmp(*arguments, "--") == 0)
		arguments++;
	g_strv_builder_addv(operands, (const char **)arguments);
}

static void print_help(const struct command_line *line, GOptionContext *context)
{
	g_autofree char *help = g_option_context_get_help(context, true, NULL);

	/* GLib's own usage line knows nothing of subcommands. */
	printf("Usage: %s %s\n\n%s%s", g_get_prgname(), line->synopsis, line->summary,
	       strstr(help, "\n\n"));
	if (line->examples)
		printf("Examples:\n%s", line->examples);
}

char **command_line_parse(struct command_line *line, char **arguments, GError **error)
{
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_autoptr(GStrvBuilder) options = g_strv_builder_new(), operands = g_strv_builder_new();
	GOptionGroup *group = g_option_group_new("", "", "", line->data, NULL);
	gboolean wants_help = false;
	GOptionEntry help = FLAG_OPTION("help", 'h', &wants_help, "Show this help");
	g_auto(GStrv) words = NULL;
	g_autoptr(GArray) entries = NULL;

	command_line_add(line, &help, 1);
	entries = line->entries;
	split_arguments(line, arguments, options, operands);
	words = g_strv_builder_end(options);
	g_option_group_add_entries(group, (const GOptionEntry *)entries->data);
	g_option_context_set_main_group(context, group);
	g_option_context_set_help_enabled(context, false);
	if (!g_option_context_parse_strv(context, &words, error))
		return NULL;
	if (wants_help) {
		print_help(line, context);
		exit(EXIT_SUCCESS);
	}
	return g_strv_builder_end(operands);
}

int exit_with(const GError *error, int status)
{
	say("%s", error->message);
	return error->domain == G_OPTION_ERROR ? EXIT_USAGE : status;
}

bool parse_number(const char *option, const char *text, uint64_t least, uint64_t most,
		  uint64_t *ret, GError **error)
{
	return !text || g_ascii_string_to_unsigned(text, 10, least, most, ret, NULL) ||
	       fail_usage(error,
			  "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			  option, least, most, text);
}

bool parse_time(const char *option, const char *text, uint64_t *ns_ret, GError **error)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = { { "", 1e9 },  { "us", 1e3 }, { "ms", 1e6 },
		      { "s", 1e9 }, { "m", 6e10 }, { "h", 3.6e12 } };
	double amount;
	char *unit;

	if (!text)
		return true;
	amount = g_ascii_strtod(text, &unit);
	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		if (unit != text && strcmp(unit, units[i].name) == 0 && amount >= 0 &&
		    amount * units[i].ns < LONGEST_TIME_NS) {
			*ns_ret = (uint64_t)(amount * units[i].ns);
			return true;
		}
	}
	return fail_usage(error, "%s takes a time such as 10, 1.5, 500ms or 2m, not '%s'", option,
			  text);
}

bool parse_ids(const char *option, char **texts, GArray *ids, GError **error)
{
	for (; texts && *texts; texts++) {
		g_auto(GStrv) words = g_strsplit_set(*texts, ", \n", -1);
		guint count_before = ids->len;

		for (char **word = words; *word; word++) {
			uint64_t id = 0;

			if (!**word)
				continue;
			if (!parse_number(option, *word, 1, INT_MAX, &id, error))
				return false;
			g_array_append_vals(ids, &(int){ (int)id }, 1);
		}
		if (ids->len == count_before)
			return fail_usage(error, "%s takes an id, but '%s' holds none", option,
					  *texts);
	}
	return true;
}

bool parse_method(const char *text, enum unspool_method *ret, GError **error)
{
	static const char *const names[] = {
		[UNSPOOL_METHOD_AUTO] = "auto",
		[UNSPOOL_METHOD_CFI] = "cfi",
		[UNSPOOL_METHOD_PROLOGUE] = "prologue",
		[UNSPOOL_METHOD_FRAME_POINTER] = "fp",
	};

	for (size_t method = 0; text && method < G_N_ELEMENTS(names); method++) {
		if (strcmp(text, names[method]) == 0) {
			*ret = method;
			return true;
		}
	}
	return !text ||
	       fail_usage(error, "--unwind takes auto, cfi, prologue or fp, not '%s'", text);
}

bool parse_frames(const char *text, enum frames_view *ret, GError **error)
{
	for (*ret = 0; text && strcmp(text, frames_view_names[*ret]) != 0;) {
		if (!frames_view_names[++*ret])
			return fail_usage(error,
					  "--frames takes mixed, all, native or language, not '%s'",
					  text);
	}
	return true;
}

bool parse_grouping(const char *text, struct grouping *ret, GError **error)
{
	g_auto(GStrv) names = g_strsplit(text ?: "function", ",", -1);
	g_autofree char *known = g_strjoinv(", ", (char **)group_key_names);

	*ret = (struct grouping){ 0 };
	for (char **name = names; *name; name++) {
		enum group_key key = 0;

		while (group_key_names[key] && strcmp(group_key_names[key], *name) != 0)
			key++;
		if (!group_key_names[key] || (ret->count && grouping_has(ret, key)))
			break;
		ret->keys[ret->count++] = key;
	}
	if (!ret->count || ret->count < g_strv_length(names))
		return fail_usage(
			error,
			"--group-by takes some of %s, each once and with commas between, not '%s'",
			known, text);
	if (ret->count == 1 && ret->keys[0] == GROUP_FUNCTION)
		ret->count = 0;
	return true;
}

bool parse_percent(const char *option, const char *text, double *ret, GError **error)
{
	char *end;

	if (!text)
		return true;
	*ret = g_ascii_strtod(text, &end);
	return (end != text && (!end[0] || strcmp(end, "%") == 0) && *ret >= 0 && isfinite(*ret)) ||
	       fail_usage(error, "%s takes a percentage such as 5 or 0.5, not '%s'", option, text);
}

bool check_directories(const char *option, char **paths, GError **error)
{
	for (; paths && *paths; paths++) {
		if (!g_file_test(*paths, G_FILE_TEST_IS_DIR))
			return fail(error, "%s takes a directory, and %s is none", option, *paths);
	}
	return true;
}

void view_arguments_add(struct view_arguments *arguments, struct command_line *line)
{
	const GOptionEntry entries[] = {
		FLAG_OPTION("threads", 0, &arguments->threads,
			    "Add a name/tid frame for each thread"),
		FLAG_OPTION("no-inline", 0, &arguments->no_inline, "Leave out inlined functions"),
		FLAG_OPTION("lines", 0, &arguments->lines, "Show frames as: name (file:line)"),
		FLAG_OPTION("annotate", 0, &arguments->annotate,
			    "Mark kernel, inlined and generated frames: _[k], _[i], _[j]"),
		FRAMES_OPTION(&arguments->frames),
		VALUE_OPTION(&arguments->value),
	};

	command_line_add(line, entries, G_N_ELEMENTS(entries));
}

struct view_options view_arguments_read(const struct view_arguments *arguments)
{
	return (struct view_options){ .no_inline = arguments->no_inline,
				      .lines = arguments->lines,
				      .annotate = arguments->annotate,
				      .threads = arguments->threads,
				      .frames = arguments->frames_view };
}

bool view_arguments_select(const struct view_arguments *arguments, struct profile *profile,
			   const char *source, GError **error)
{
	return !arguments->value || profile_select_value(profile, arguments->value, source, error);
}

void view_arguments_clear(struct view_arguments *arguments)
{
	g_free(arguments->value);
	g_free(arguments->frames);
}

void unwind_arguments_add(struct unwind_arguments *arguments, struct command_line *line)
{
	const GOptionEntry entries[] = {
		TEXT_OPTION("unwind", 0, &arguments->method, "METHOD",
			    "auto (the default), cfi, prologue or fp"),
		LIST_OPTION("debug-dir", 0, &arguments->debug_directories, "DIR",
			    "Look for debug files here too"),
	};

	command_line_add(line, entries, G_N_ELEMENTS(entries));
}

void unwind_arguments_add_stitch(struct unwind_arguments *arguments, struct command_line *line)
{
	const GOptionEntry entry =
		FLAG_OPTION("stitch", 0, &arguments->stitch,
			    "Complete cut stacks from their thread's earlier ones");

	command_line_add(line, &entry, 1);
}

bool unwind_arguments_read(const struct unwind_arguments *arguments, struct pipeline_options *ret,
			   GError **error)
{
	if (!check_directories("--debug-dir", arguments->debug_directories, error))
		return false;
	ret->naming.debug_directories = arguments->debug_directories;
	ret->stitches = arguments->stitch;
	return parse_method(arguments->method, &ret->method, error);
}

void unwind_arguments_clear(struct unwind_arguments *arguments)
{
	g_free(arguments->method);
	g_strfreev(arguments->debug_directories);
}

void target_arguments_add(struct target_arguments *arguments, struct command_line *line)
{
	const GOptionEntry entries[] = {
		LIST_OPTION("pid", 'p', &arguments->pid_lists, "PID[,PID...]",
			    "Attach to these processes and their children"),
		LIST_OPTION("tid", 't', &arguments->tid_lists, "TID[,TID...]",
			    "Attach to these threads alone"),
		TEXT_OPTION("cgroup", 0, &arguments->cgroup, "PATH",
			    "Sample this cgroup, and those below it"),
		FLAG_OPTION("all-cpus", 'a', &arguments->all_cpus, "Sample the whole machine"),
		TEXT_OPTION("duration", 'd', &arguments->duration, "TIME",
			    "Stop after this long: 10, 1.5, 500ms, 2m"),
		LIST_OPTION("event", 'e', &arguments->event_lists, "EVENT",
			    "Sample this event. Repeatable (default: " DEFAULT_EVENT ")"),
		TEXT_OPTION("frequency", 'F', &arguments->frequency, "HZ",
			    "Samples a second (default: " G_STRINGIFY(DEFAULT_FREQUENCY) ")"),
		TEXT_OPTION("period", 'c', &arguments->period, "PERIOD",
			    "One sample for so many events"),
		FLAG_OPTION("wall", 0, &arguments->wall,
			    "Count waiting time as well, in microseconds"),
		FLAG_OPTION("off-cpu", 0, &arguments->off_cpu,
			    "Count waiting time alone, in microseconds"),
		FLAG_OPTION("alloc", 0, &arguments->alloc,
			    "Sample allocations, and follow their frees"),
		TEXT_OPTION("alloc-interval", 0, &arguments->alloc_interval, "BYTES",
			    "One sample for so many allocated bytes (default: 524288)"),
		TEXT_OPTION("capture", 0, &arguments->capture, "HOW",
			    "auto (the default), perf or bpf"),
		FLAG_OPTION("pause", 0, &arguments->pause,
			    "Without BPF, stop a thread for each sample to read its interpreter's "
			    "frames"),
		TEXT_OPTION("stack-size", 0, &arguments->stack_size, "BYTES",
			    "The most stack to copy (default: 65528 with perf, 1 MiB with BPF)"),
		FLAG_OPTION("call-graph", 'g', &arguments->call_graph,
			    "Changes nothing: stacks are always recorded"),
	};

	command_line_add(line, entries, G_N_ELEMENTS(entries));
}

static bool read_events(struct target_arguments *arguments, struct sampling *ret, GError **error)
{
	g_autoptr(GStrvBuilder) events = g_strv_builder_new();

	if (!arguments->event_lists && !arguments->alloc)
		g_strv_builder_add(events, DEFAULT_EVENT);
	for (char **list = arguments->event_lists; list && *list; list++)
		perf_events_split(*list, events);
	arguments->events = g_strv_builder_end(events);
	ret->events = (const char *const *)arguments->events;
	if (g_strv_length(arguments->events) > MAX_SAMPLED_EVENTS)
		return fail_usage(error, "-e takes at most %d events", MAX_SAMPLED_EVENTS);
	return !arguments->off_cpu || g_strv_length(arguments->events) < 2 ||
	       fail_usage(error, "--off-cpu counts only waiting time. For events too, use --wall");
}

static bool read_sampling(const struct target_arguments *arguments, struct sampling *ret,
			  GError **error)
{
	static const char *const captures[] = {
		[CAPTURE_AUTO] = "auto", [CAPTURE_PERF] = "perf", [CAPTURE_BPF] = "bpf"
	};
	uint64_t stack_size = 0;

	ret->pauses = arguments->pause;
	ret->counts_running = !arguments->off_cpu;
	ret->counts_waiting = arguments->wall || arguments->off_cpu;
	if (arguments->frequency && arguments->period)
		return fail_usage(error, "give -F or -c, not both");
	if (arguments->wall && arguments->off_cpu)
		return fail_usage(error, "give --wall or --off-cpu, not both");
	while (arguments->capture && strcmp(arguments->capture, captures[ret->capture]) != 0) {
		if (++ret->capture == G_N_ELEMENTS(captures))
			return fail_usage(error, "--capture takes auto, perf or bpf, not '%s'",
					  arguments->capture);
	}
	if (!parse_number("-F", arguments->frequency, 1, INT_MAX, &ret->frequency, error) ||
	    !parse_number("-c", arguments->period, 1, INT64_MAX, &ret->period, error) ||
	    !parse_number("--stack-size", arguments->stack_size, 8,
			  ret->capture == CAPTURE_PERF ? MAX_PERF_STACK_SIZE + 8
						       : MAX_BPF_STACK_SIZE,
			  &stack_size, error))
		return false;
	ret->stack_size = (uint32_t)stack_size;
	return true;
}

static bool read_allocations(const struct target_arguments *arguments, struct sampling *ret,
			     GError **error)
{
	if (!arguments->alloc)
		return !arguments->alloc_interval ||
		       fail_usage(error, "--alloc-interval needs --alloc");
	if (arguments->event_lists || arguments->frequency || arguments->period ||
	    arguments->wall || arguments->off_cpu || arguments->capture || arguments->pause)
		return fail_usage(error, "--alloc samples by bytes, and goes with none of -e, -F, "
					 "-c, --wall, --off-cpu, --capture and --pause");
	if (arguments->tid_lists || arguments->cgroup || arguments->all_cpus)
		return fail_usage(error, "--alloc needs -p or a command");
	ret->alloc_interval = DEFAULT_ALLOC_INTERVAL;
	return parse_number("--alloc-interval", arguments->alloc_interval, 1, INT_MAX,
			    &ret->alloc_interval, error);
}

static bool read_scope(const struct target_arguments *arguments, struct recording_options *ret,
		       GError **error)
{
	enum scope *scope = &ret->sampling.scope;

	if (!!arguments->pid_lists + !!arguments->tid_lists + !!arguments->cgroup +
		    arguments->all_cpus >
	    1)
		return fail_usage(error, "give only one of -p, -t, --cgroup and -a");
	if (arguments->cgroup || arguments->all_cpus)
		*scope = arguments->cgroup ? SCOPE_CGROUP : SCOPE_SYSTEM;
	else if (ret->ids->len)
		*scope = arguments->pid_lists ? SCOPE_PROCESSES : SCOPE_THREADS;
	if (ret->command && ret->ids->len)
		return fail_usage(error,
				  "give -p PID or a command, not both. To limit the time, use -d");
	if (!ret->command && *scope == SCOPE_COMMAND)
		return fail_usage(error, "nothing to profile: give `-- COMMAND` or `-p PID`");
	if (ret->sampling.counts_waiting && *scope >= SCOPE_CGROUP)
		return fail_usage(error, "--wall and --off-cpu need -p, -t or a command");
	return true;
}

bool target_arguments_read(struct target_arguments *arguments, char **command,
			   struct recording_options *ret, GError **error)
{
	arguments->ids = g_array_new(false, false, sizeof(int));
	*ret = (struct recording_options){ .command = *command ? command : NULL,
					   .ids = arguments->ids,
					   .cgroup = arguments->cgroup };
	if (!parse_ids("-p", arguments->pid_lists, ret->ids, error) ||
	    !parse_ids("-t", arguments->tid_lists, ret->ids, error) ||
	    !parse_time("-d", arguments->duration, &ret->duration_ns, error) ||
	    !read_allocations(arguments, &ret->sampling, error) ||
	    !read_events(arguments, &ret->sampling, error) ||
	    !read_sampling(arguments, &ret->sampling, error))
		return false;
	if (arguments->duration && !ret->duration_ns)
		return fail_usage(error, "-d takes a time above 0");
	return read_scope(arguments, ret, error);
}

void target_arguments_clear(struct target_arguments *arguments)
{
	g_strfreev(arguments->pid_lists);
	g_strfreev(arguments->tid_lists);
	g_free(arguments->cgroup);
	g_free(arguments->duration);
	g_strfreev(arguments->event_lists);
	g_strfreev(arguments->events);
	g_free(arguments->frequency);
	g_free(arguments->period);
	g_free(arguments->stack_size);
	g_free(arguments->capture);
	g_free(arguments->alloc_interval);
	g_clear_pointer(&arguments->ids, g_array_unref);
}
