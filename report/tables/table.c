#include "report/tables/table.h"

#define MAX_CALLERS 5

/* Giving the tree any escape function makes it merge labels of equal text. */
static void keep_name(GString *name G_GNUC_UNUSED)
{
}

struct call_tree *table_tree_new(const struct view_options *view)
{
	return call_tree_new(view, keep_name);
}

static void write_heading(const char *role, const struct profile *profile, FILE *out)
{
	g_autofree char *description = profile_describe(profile);

	fprintf(out, "%s%s%s%s\n", role, profile->title, profile->title[0] ? ": " : "",
		description);
}

static void write_row(const struct call_tree *tree, const struct function_row *row,
		      enum profile_unit unit, bool is_caller, FILE *out)
{
	g_autofree char *own = profile_amount(unit, row->self),
			*all = profile_amount(unit, row->total);
	double percent = 100 / (double)MAX(tree_node(tree, TREE_ROOT)->total, 1);
	double self = (double)row->self * percent, total = (double)row->total * percent;
	g_autofree char *title = call_tree_title(tree, row->label);

	if (is_caller)
		fprintf(out, "%*s", tree->options.baseline ? 25 : 19, "");
	else if (tree->options.baseline)
		fprintf(out, "%6.2f%% %6.2f%% %+7.2f%%  ", row->self_before * percent, self,
			self - row->self_before * percent);
	else
		fprintf(out, "%6.2f%% %10s ", self, own);
	if (tree->options.baseline)
		fprintf(out, "%*.2f%% %6.2f%% %+7.2f%%", is_caller ? 7 : 6,
			row->total_before * percent, total, total - row->total_before * percent);
	else
		fprintf(out, "%7.2f%% %10s", total, all);
	fprintf(out, "  %s%s\n", is_caller ? "  <- " : "", title);
}

void table_write(const struct profile *profile, const struct view_options *view,
		 const struct table_options *options, FILE *out)
{
	g_autoptr(CallTree) tree = table_tree_new(view);
	g_autoptr(GArray) rows = NULL;
	g_autoptr(GPtrArray) all_callers = NULL;
	guint shown;

	call_tree_weigh(tree, profile);
	rows = functions_list(tree, options->order);
	all_callers = options->shows_callers ? functions_callers(tree) : NULL;
	shown = options->limit ? (guint)MIN(options->limit, rows->len) : rows->len;
	if (view->baseline) {
		write_heading("Before: ", view->baseline, out);
		write_heading("After:  ", profile, out);
		fputs("\n--------- Self ---------  -------- Total ---------\n"
		      " Before   After   Change   Before   After   Change  Function\n",
		      out);
	} else {
		write_heading("", profile, out);
		fprintf(out, "\n%7s %10s %8s %10s  Function\n", "Self%", "Self", "Total%", "Total");
	}
	for (guint i = 0; i < shown; i++) {
		const GArray *callers =
			all_callers ? all_callers->pdata[function_row(rows, i)->label] : NULL;

		write_row(tree, function_row(rows, i), profile->unit, false, out);
		for (guint k = 0; callers && k < MIN(callers->len, MAX_CALLERS); k++)
			write_row(tree, function_row(callers, k), profile->unit, true, out);
	}
	if (shown < rows->len)
		fprintf(out, "\n%u more functions. --limit 0 shows them all.\n", rows->len - shown);
}
