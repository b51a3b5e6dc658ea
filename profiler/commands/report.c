/* `report` and `diff`, which differ only in having a baseline. */
#include <string.h>

#include "profiler/base/error.h"
#include "profiler/cli/inputs.h"
#include "profiler/cli/output_file.h"
#include "profiler/cli/outputs.h"
#include "profiler/commands/commands.h"
#include "report/model/values.h"
#include "report/tables/own_code.h"
#include "report/tables/regressions.h"

#define DEFAULT_LIMIT 30
#define EXIT_REGRESSION 3
#define MOST_REGRESSIONS_NAMED 5

struct report {
	bool is_diff;
	struct inputs inputs;
	struct outputs outputs;
	struct view_arguments view;
	gboolean shows_callers;
	gboolean shows_callees;
	gboolean writes_json;
	gboolean is_absolute;
	char *group_by;
	char *fail_above;
	char *limit;
	char *order;
	char *stats_path;
	char **paths;
	struct table_options table;
	double most_growth;
	bool has_regression;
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

static void add_options(struct report *report, struct command_line *line)
{
	const GOptionEntry for_both[] = {
		TEXT_OPTION("group-by", 0, &report->group_by, "KEY[,KEY...]",
			    "A row for each function (the default), line, file, binary, thread, "
			    "process, command or cgroup"),
		FLAG_OPTION("callers", 0, &report->shows_callers,
			    "In the table, list each function's callers"),
		FLAG_OPTION("callees", 0, &report->shows_callees,
			    "In the table, list each function's callees"),
		TEXT_OPTION(
			"limit", 'n', &report->limit, "N",
			"Rows in the table (default: " G_STRINGIFY(DEFAULT_LIMIT) "; 0 for all)"),
		TEXT_OPTION("sort", 0, &report->order, "COLUMN",
			    "Order the table by self (the default) or total"),
		JSON_OPTION(&report->writes_json),
	};
	const GOptionEntry for_diff[] = {
		FLAG_OPTION("absolute", 0, &report->is_absolute, "Compare amounts, and not shares"),
		TEXT_OPTION("fail-above", 0, &report->fail_above, "PERCENT",
			    "Exit with 3 if a function grew by more than this share of BEFORE's "
			    "total, and beyond noise"),
	};
	const GOptionEntry for_report =
		TEXT_OPTION("stats", 0, &report->stats_path, "FILE", "Write the summary as JSON");

	outputs_add_options(&report->outputs, line);
	command_line_add(line, for_both, G_N_ELEMENTS(for_both));
	if (report->is_diff)
		command_line_add(line, for_diff, G_N_ELEMENTS(for_diff));
	else
		command_line_add(line, &for_report, 1);
	view_arguments_add(&report->view, line);
	inputs_add_options(&report->inputs, line);
	report->inputs.view = &report->view;
}

static bool prints_table(const struct report *report)
{
	return !report->outputs.list->len || report->writes_json;
}

static bool read_table_options(struct report *report, GError **error)
{
	report->table =
		(struct table_options){ ORDER_BY_SELF, report->writes_json ? 0 : DEFAULT_LIMIT,
					report->shows_callers, report->shows_callees };
	if (g_strcmp0(report->order, "total") == 0)
		report->table.order = ORDER_BY_TOTAL;
	else if (report->order && strcmp(report->order, "self") != 0)
		return fail_usage(error, "--sort takes self or total, not '%s'", report->order);
	if (report->writes_json && outputs_use_stdout(&report->outputs))
		return fail_usage(error, "--json and -o - would both write to stdout");
	if (report->group_by && !prints_table(report) && !report->fail_above)
		return fail_usage(error, "--group-by is for the table, which -o replaces");
	return parse_number("--limit", report->limit, 0, UINT32_MAX, &report->table.limit, error) &&
	       parse_grouping(report->group_by, &report->view.grouping, error) &&
	       parse_percent("--fail-above", report->fail_above, &report->most_growth, error);
}

static bool read_arguments(struct report *report, struct command_line *line, char **arguments,
			   GError **error)
{
	struct naming_options *naming = &report->inputs.pipeline.naming;

	add_options(report, line);
	report->paths = command_line_parse(line, arguments, error);
	if (!report->paths || (report->is_diff && !check_diff(report, error)) ||
	    !parse_frames(report->view.frames, &report->view.frames_view, error) ||
	    !inputs_check(&report->inputs, error) || !read_table_options(report, error))
		return false;
	report->inputs.needs_timeline = !report->is_diff && outputs_need_timeline(&report->outputs);
	outputs_choose_naming(&report->outputs, &report->view, naming);
	naming->with_lines |= grouping_has(&report->view.grouping, GROUP_LINE) ||
			      grouping_has(&report->view.grouping, GROUP_FILE);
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

static void say_growth(const GPtrArray *found, double percent)
{
	for (guint i = 0; i < MIN(found->len, MOST_REGRESSIONS_NAMED); i++)
		say("%s", (char *)found->pdata[i]);
	if (found->len > MOST_REGRESSIONS_NAMED)
		say("%u more grew by over %g%%", found->len - MOST_REGRESSIONS_NAMED, percent);
}

static void report_regressions(struct report *report, const struct table *table)
{
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) doubtful = g_ptr_array_new_with_free_func(g_free);

	find_regressions(table, report->most_growth, found, doubtful);
	fflush(stdout);
	report->has_regression = found->len;
	say_growth(found->len ? found : doubtful, report->most_growth);
	if (!found->len && doubtful->len)
		say("that is within sampling noise, so it passes: more samples would tell");
}

/* `before` may be NULL. */
static void drop_kernel(const struct report *report, struct profile *before, struct profile *after)
{
	if (report->inputs.drops_kernel && before)
		profile_drop_kernel(before);
	if (report->inputs.drops_kernel)
		profile_drop_kernel(after);
}

/* It rewrites the profiles' stacks, so it comes after any other output. */
static void make_table(struct report *report, struct profile *before, struct profile *after,
		       struct view_options view)
{
	g_autoptr(Table) table = NULL;

	if (before)
		charge_own_code(before);
	charge_own_code(after);
	/* The kernel's frames have now told what each wait was for. */
	drop_kernel(report, before, after);
	view.grouping = report->view.grouping;
	table = table_new(after, &view, &report->table);
	if (prints_table(report))
		(report->writes_json ? table_write_json : table_write_text)(table, stdout);
	if (report->fail_above)
		report_regressions(report, table);
}

/* May return false without setting `error`, if it has printed the reason already. */
static bool run(struct report *report, GError **error)
{
	struct view_options view = view_arguments_read(&report->view);
	struct summary *summary = &report->inputs.summary;
	g_autoptr(Profile) before = NULL, profile = NULL;
	struct pipeline_counts unwound;
	char **paths = report->paths;

	view.is_absolute = report->is_absolute;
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
	if (report->outputs.list->len)
		drop_kernel(report, before, profile);
	if (!outputs_write(&report->outputs, profile, &view))
		return false;
	if (prints_table(report) || report->fail_above)
		make_table(report, before, profile, view);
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
	g_free(report.group_by);
	g_free(report.fail_above);
	g_free(report.limit);
	g_free(report.order);
	g_free(report.stats_path);
	g_strfreev(report.paths);
	if (error)
		return exit_with(error, EXIT_FAILURE);
	if (!succeeded)
		return EXIT_FAILURE;
	return report.has_regression ? EXIT_REGRESSION : EXIT_SUCCESS;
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
			    "  unspool report --group-by process,command\n"
			    "  unspool report --from 2s --focus '^malloc' -o graph.html\n"
			    "  unspool report perf.data -o out.folded\n",
	};

	return run_command(false, &line, arguments);
}

int command_diff(char **arguments)
{
	struct command_line line = {
		.synopsis = "diff [OPTIONS] BEFORE AFTER",
		.summary = "Shows which functions grew and shrank, and whether by more than "
			   "sampling noise, as a\n"
			   "table or, with -o, a flame graph.",
		.examples = "  unspool diff old.unspool new.unspool\n"
			    "  unspool diff old.unspool new.unspool --absolute --fail-above 5\n"
			    "  unspool diff old.unspool new.unspool -o change.svg\n",
	};

	return run_command(true, &line, arguments);
}
