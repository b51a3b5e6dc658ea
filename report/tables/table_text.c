#include <math.h>
#include <string.h>

#include "report/tables/table.h"

#define MAX_NEIGHBOURS 5
/* A longer value of a group's key pushes the next ones aside. */
#define WIDEST_KEY 48

struct writer {
	const struct table *table;
	const struct comparison *comparison;
	FILE *out;
	/* Of each of the grouping's keys. */
	long widths[GROUP_KEY_COUNT];
};

static void write_heading(const char *role, const struct profile *profile, FILE *out)
{
	g_autofree char *description = profile_describe(profile);

	fprintf(out, "%s%s%s%s\n", role, profile->title, profile->title[0] ? ": " : "",
		description);
}

static void measure_keys(struct writer *writer, const char *name)
{
	g_auto(GStrv) values = g_strsplit(name, GROUP_SEPARATOR, GROUP_KEY_COUNT);

	for (size_t i = 0; values[i]; i++)
		writer->widths[i] =
			CLAMP(g_utf8_strlen(values[i], -1), writer->widths[i], WIDEST_KEY);
}

/* Ends the line. */
static void write_keys(const struct writer *writer, const char *name)
{
	g_auto(GStrv) values = g_strsplit(name, GROUP_SEPARATOR, GROUP_KEY_COUNT);

	for (size_t i = 0; values[i]; i++) {
		long room = MAX(writer->widths[i] - g_utf8_strlen(values[i], -1), 0) + 2;

		fprintf(writer->out, "%s%*s", values[i], values[i + 1] ? (int)room : 0, "");
	}
	fputc('\n', writer->out);
}

static char *key_headings(const struct grouping *grouping)
{
	GString *headings = g_string_new(grouping->count ? NULL : "Function");

	for (unsigned i = 0; i < grouping->count; i++) {
		const char *name = group_key_names[grouping->keys[i]];

		g_string_append_printf(headings, "%s%c%s", i ? GROUP_SEPARATOR : "",
				       g_ascii_toupper(name[0]), name + 1);
	}
	return g_string_free(headings, false);
}

static void write_weight(const struct writer *writer, int width, uint64_t weight)
{
	const struct profile *profile = writer->table->profile;
	g_autofree char *amount = profile_amount(profile->unit, weight);

	fprintf(writer->out, "%*.2f%% %10s ", width,
		(double)weight * (100 / (double)MAX(profile->total_weight, 1)), amount);
}

static void write_shares(const struct writer *writer, int width, uint64_t before, uint64_t after)
{
	double old = 100 * (double)before / writer->comparison->whole[0],
	       new = 100 * (double)after / writer->comparison->whole[1];

	fprintf(writer->out, "%*.2f%% %6.2f%% %+7.2f%%  ", width, old, new, new - old);
}

/* Under shares, the amounts are as narrow as those. */
static void write_amounts(const struct writer *writer, uint64_t before, uint64_t after)
{
	enum profile_unit unit = writer->table->profile->unit;
	uint64_t old = table_baseline_weight(writer->table, before);
	g_autofree char *first = profile_amount(unit, old), *second = profile_amount(unit, after),
			*size = profile_amount(unit, MAX(old, after) - MIN(old, after)),
			*change = g_strconcat(after < old ? "-" : "+", size, NULL);
	int width = writer->comparison->is_absolute ? 10 : 7;

	fprintf(writer->out, "%*s %*s %*s  ", width, first, width, second, width + 1, change);
}

static const char *verdict(const struct writer *writer, uint64_t before, uint64_t after)
{
	if (!comparison_is_beyond_noise(writer->comparison, before, after))
		return "noise";
	if (!before || !after)
		return before ? "gone" : "new";
	return comparison_change(writer->comparison, before, after) > 0 ? "grew" : "shrank";
}

static void write_verdicts(const struct writer *writer, const struct function_row *row)
{
	const char *self = verdict(writer, row->self_before, row->self),
		   *total = verdict(writer, row->total_before, row->total);

	write_amounts(writer, row->self_before, row->self);
	write_amounts(writer, row->total_before, row->total);
	if (writer->comparison->is_absolute)
		fprintf(writer->out, "%-6s %-6s  ", row->self || row->self_before ? self : "",
			total);
	else if (strcmp(self, total) == 0 || (!row->self && !row->self_before))
		fprintf(writer->out, "  (%s)\n", total);
	else
		fprintf(writer->out, "  (self: %s, total: %s)\n", self, total);
}

static void write_row(const struct writer *writer, const struct function_row *row)
{
	g_autofree char *title = call_tree_title(writer->table->tree, row->label);

	if (!writer->comparison) {
		write_weight(writer, 6, row->self);
		write_weight(writer, 7, row->total);
		fputc(' ', writer->out);
	} else if (writer->comparison->is_absolute) {
		write_verdicts(writer, row);
	} else {
		write_shares(writer, 6, row->self_before, row->self);
		write_shares(writer, 6, row->total_before, row->total);
	}
	write_keys(writer, title);
	if (writer->comparison && !writer->comparison->is_absolute)
		write_verdicts(writer, row);
}

static void write_neighbours(const struct writer *writer, const GPtrArray *by_label, uint32_t label,
			     const char *arrow)
{
	const GArray *rows = by_label ? by_label->pdata[label] : NULL;

	for (guint i = 0; rows && i < MIN(rows->len, MAX_NEIGHBOURS); i++) {
		const struct function_row *row = function_row(rows, i);
		g_autofree char *name = table_name(writer->table, row->label);

		if (!writer->comparison) {
			write_weight(writer, 26, row->total);
			fputc(' ', writer->out);
		} else if (writer->comparison->is_absolute) {
			fprintf(writer->out, "%35s", "");
			write_amounts(writer, row->total_before, row->total);
			fprintf(writer->out, "%7s%-8s", "",
				verdict(writer, row->total_before, row->total));
		} else {
			write_shares(writer, 32, row->total_before, row->total);
		}
		fprintf(writer->out, "  %s %s\n", arrow, name);
	}
}

static void write_headings(const struct writer *writer)
{
	const struct profile *profile = writer->table->profile;
	FILE *out = writer->out;

	if (!writer->comparison) {
		write_heading("", profile, out);
		fprintf(out, "\n%7s %10s %8s %10s  ", "Self%", "Self", "Total%", "Total");
		return;
	}
	write_heading("Before: ", writer->table->tree->options.baseline, out);
	write_heading("After:  ", profile, out);
	if (writer->comparison->rate != 1)
		fprintf(out, "The rates differ, so the amounts before are multiplied by %g.\n",
			writer->comparison->rate);
	fputs(writer->comparison->is_absolute
		      ? "\n-------------- Self -------------  ------------- Total -------------  "
			"-- Verdict --\n"
			"    Before      After      Change      Before      After      Change  "
			"Self   Total   "
		      : "\n--------- Self ---------  -------- Total ---------\n"
			" Before   After   Change   Before   After   Change  ",
	      out);
}

void table_write_text(const struct table *table, FILE *out)
{
	const struct call_tree *tree = table->tree;
	struct writer writer = { table, tree->options.baseline ? &tree->comparison : NULL, out };
	g_autofree char *headings = key_headings(&tree->options.grouping);

	measure_keys(&writer, headings);
	for (guint i = 0; tree->options.grouping.count > 1 && i < table->shown; i++)
		measure_keys(&writer, tree_label(tree, function_row(table->rows, i)->label)->text);
	write_headings(&writer);
	write_keys(&writer, headings);
	for (guint i = 0; i < table->shown; i++) {
		const struct function_row *row = function_row(table->rows, i);

		write_row(&writer, row);
		write_neighbours(&writer, table->callers, row->label, "<-");
		write_neighbours(&writer, table->callees, row->label, "->");
	}
	if (table->shown < table->rows->len)
		fprintf(out, "\n%u more %s. --limit 0 shows them all.\n",
			table->rows->len - table->shown,
			tree->options.grouping.count ? "rows" : "functions");
}
