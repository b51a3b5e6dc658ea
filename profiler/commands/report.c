/* `report` and `diff`, which differ only in having a baseline. */
#include <string.h>

#include "profiler/base/error.h"
#include "profiler/cli/inputs.h"
#include "profiler/cli/output_file.h"
#include "profiler/cli/outputs.h"
#include "profiler/commands/commands.h"
#include "report/model/values.h"
#include "report/tables/own_code.h"
#include "report/tables/table.h"

#define DEFAULT_LIMIT 30

struct report {
	bool is_diff;
	struct inputs inputs;
	struct outputs outputs;
	struct view_arguments view;
	gboolean shows_callers;
	char *limit;
	char *order;
	char *stats_path;
	char **paths;
	struct table_options table;
};

static bool check_diff(const struct report *report, GError **error)
{
	if (g_strv_length(report->paths) != 2)
		return fail_usage(error, "diff takes two profiles: BEFORE and AFTER");
	for (guint i = 0; i < report->outputs.list->len; i++) {
		const struct format *format = output_at(&report->outputs, i)->format;

		if (!format->shows_changes)
			return fail_usage(
				error,
				"the format %s cannot show a difference. Use svg, html or folded",
				format->name);
	}
	return true;
}

static bool read_arguments(struct report *report, struct command_line *line, char **arguments,
			   GError **error)
{
	const GOptionEntry entries[] = {
		FLAG_OPTION("callers", 0, &report->shows_callers,
			    "In the table, list each function's callers"),
		TEXT_OPTION(
			"limit", 'n', &report->limit, "N",
			"Rows in the table (default: " G_STRINGIFY(DEFAULT_LIMIT) "; 0 for all)"),
		TEXT_OPTION("sort", 0, &report->order, "COLUMN",
			    "Order the table by self (the default) or total"),
		TEXT_OPTION("stats", 0, &report->stats_path, "FILE", "Write the summary as JSON"),
	};

	outputs_add_options(&report->outputs, line);
	/* diff lacks the last entry, --stats. */
	command_line_add(line, entries, G_N_ELEMENTS(entries) - report->is_diff);
	view_arguments_add(&report->view, line);
	inputs_add_options(&report->inputs, line);
	report->inputs.view = &report->view;
	report->paths = command_line_parse(line, arguments, error);
	report->table =
		(struct table_options){ ORDER_BY_SELF, DEFAULT_LIMIT, report->shows_callers };
	if (!report->paths || (report->is_diff && !check_diff(report, error)) ||
	    !parse_frames(report->view.frames, &report->view.frames_view, error) ||
	    !inputs_check(&report->inputs, error) ||
	    !parse_number("--limit", report->limit, 0, UINT32_MAX, &report->table.limit, error))
		return false;
	if (g_strcmp0(report->order, "total") == 0)
		report->table.order = ORDER_BY_TOTAL;
	else if (report->order && strcmp(report->order, "self") != 0)
		return fail_usage(error, "--sort takes self or total, not '%s'", report->order);
	report->inputs.needs_timeline = !report->is_diff && outputs_need_timeline(&report->outputs);
	outputs_choose_naming(&report->outputs, &report->view, &report->inputs.pipeline.naming);
	return outputs_check(&report->outputs, error) &&
	       (!report->stats_path || output_file_check(report->stats_path, error));
}

static bool can_compare(const struct profile *before, const struct profile *after, char **paths,
			GError **error)
{
	if (!before->total_weight || !after->total_weight)
		return fail(error, "%s has no samples to compare",
			    paths[before->total_weight != 0]);
	/* Folded stacks do not say what they count. */
	if (!profiles_count_alike(before, after) ||
	    (before->unit != after->unit && before->event[0] && after->event[0]))
		return fail(error, "%s counts %s and %s counts %s, so they cannot be compared",
			    paths[0], before->event, paths[1], after->event);
	return true;
}

/* A table says so in its heading, but folded stacks have no room for it. */
static void mention_losses(const struct profile *before, const struct profile *after)
{
	for (const struct profile *each = before ?: after; each;
	     each = each == after ? NULL : after) {
		g_autofree char *description = profile_describe(each);

		if (each->lost || each->lost_releases)
			say("%s: %s", each->title, description);
	}
}

/* May return false without setting `error`, if it has printed the reason already. */
static bool run(struct report *report, GError **error)
{
	struct view_options view = view_arguments_read(&report->view);
	struct summary *summary = &report->inputs.summary;
	g_autoptr(Profile) before = NULL, profile = NULL;
	struct pipeline_counts unwound;
	char **paths = report->paths;

	if (report->is_diff && !(view.baseline = before = inputs_read(
					 &report->inputs, (char *[]){ *paths++, NULL }, error)))
		return false;
	profile = inputs_read(&report->inputs, *paths ? paths : (char *[]){ DEFAULT_PROFILE, NULL },
			      error);
	if (!profile || (before && !can_compare(before, profile, report->paths, error)))
		return false;
	unwound = summary->counts;
	if (summary->counts.samples)
		summary_print(summary);
	else if (report->outputs.list->len)
		mention_losses(before, profile);
	if (!report->outputs.list->len) {
		if (before)
			charge_own_code(before);
		charge_own_code(profile);
		table_write(profile, &view, &report->table, stdout);
	}
	if (!outputs_write(&report->outputs, profile, &view))
		return false;
	if (!report->stats_path)
		return true;
	*summary = summary_of_profile(profile);
	/* The weights are events then, but a perf.data also tells how many samples there were. */
	if (profile->unit == UNIT_EVENTS && unwound.samples &&
	    filter_is_empty(&report->inputs.filter))
		summary->counts = unwound;
	return summary_write_json(summary, report->stats_path, error);
}

static int run_command(bool is_diff, struct command_line *line, char **arguments)
{
	struct report report = { .is_diff = is_diff };
	g_autoptr(GError) error = NULL;
	bool succeeded;

	output_files_guard();
	succeeded = read_arguments(&report, line, arguments, &error) && run(&report, &error);
	inputs_clear(&report.inputs);
	view_arguments_clear(&report.view);
	outputs_clear(&report.outputs);
	g_free(report.limit);
	g_free(report.order);
	g_free(report.stats_path);
	g_strfreev(report.paths);
	if (error)
		return exit_with(error, EXIT_FAILURE);
	return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_report(char **arguments)
{
	struct command_line line = {
		.synopsis = "report [OPTIONS] [FILE...]",
		.summary = "Reads .unspool files, perf.data or folded stacks, and merges them. - "
			   "is stdin, and the\n"
			   "default is " DEFAULT_PROFILE
			   ". Without -o, it prints the hottest functions.",
		.examples = "  unspool report --callers\n"
			    "  unspool report --from 2s --focus '^malloc' -o graph.html\n"
			    "  unspool report perf.data -o out.folded\n",
	};

	return run_command(false, &line, arguments);
}

int command_diff(char **arguments)
{
	struct command_line line = {
		.synopsis = "diff [OPTIONS] BEFORE AFTER",
		.summary = "Shows which functions' shares grew and shrank, as a table or, with -o, "
			   "a flame graph.",
		.examples = "  unspool diff old.unspool new.unspool\n"
			    "  unspool diff old.unspool new.unspool -o change.svg\n",
	};

	return run_command(true, &line, arguments);
}
