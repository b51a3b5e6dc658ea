/* A table can have a million rows, so the JSON is streamed. docs/formats.md describes it. */
#include <inttypes.h>

#include "report/model/text.h"
#include "report/tables/table.h"

static void write_change(const struct table *table, const char *column, uint64_t before,
			 uint64_t after, FILE *out)
{
	const struct comparison *comparison = &table->tree->comparison;
	double factor = comparison->is_absolute ? 1 : 100 / comparison->whole[1];

	fprintf(out,
		",\"%1$s_before\":%2$" PRIu64
		",\"%1$s_change\":%3$.3f,\"%1$s_noise\":%4$.3f,\"%1$s_beyond_noise\":%5$s",
		column, table_baseline_weight(table, before),
		comparison_change(comparison, before, after) * factor,
		comparison_noise(comparison, before, after) * factor,
		comparison_is_beyond_noise(comparison, before, after) ? "true" : "false");
}

static void write_figure(const struct table *table, const char *column, uint64_t before,
			 uint64_t after, FILE *out)
{
	fprintf(out, ",\"%s\":%" PRIu64, column, after);
	if (table->tree->options.baseline)
		write_change(table, column, before, after, out);
}

/* Leaves the object open. */
static void write_name(const struct table *table, uint32_t label, FILE *out)
{
	const struct grouping *grouping = &table->tree->options.grouping;
	g_autofree char *name = table_name(table, label);
	g_auto(GStrv) values = NULL;

	fputs("{\"name\":", out);
	write_json_string(name, out);
	if (grouping->count > 1)
		values = g_strsplit(tree_label(table->tree, label)->text, GROUP_SEPARATOR,
				    (int)grouping->count);
	for (size_t i = 0; values && values[i]; i++) {
		fprintf(out, ",\"%s\":", group_key_names[grouping->keys[i]]);
		write_json_string(values[i], out);
	}
}

static void write_neighbours(const struct table *table, const char *key, const GPtrArray *by_label,
			     uint32_t label, FILE *out)
{
	const GArray *rows = by_label ? by_label->pdata[label] : NULL;

	if (!by_label)
		return;
	fprintf(out, ",\"%s\":[", key);
	for (guint i = 0; rows && i < rows->len; i++) {
		const struct function_row *row = function_row(rows, i);

		fputs(i ? "," : "", out);
		write_name(table, row->label, out);
		write_figure(table, "total", row->total_before, row->total, out);
		fputc('}', out);
	}
	fputc(']', out);
}

void table_write_json(const struct table *table, FILE *out)
{
	const struct profile *profile = table->profile, *baseline = table->tree->options.baseline;

	fprintf(out, "{\"unit\":\"%s\",\"event\":", profile_unit_name(profile->unit));
	write_json_string(profile->event, out);
	fprintf(out, ",\"total\":%" PRIu64 ",\"lost\":%" PRIu64, profile->total_weight,
		profile->lost);
	if (baseline)
		fprintf(out,
			",\"total_before\":%" PRIu64 ",\"lost_before\":%" PRIu64
			",\"compares\":\"%s\"",
			table_baseline_weight(table, baseline->total_weight), baseline->lost,
			table->tree->comparison.is_absolute ? "amounts" : "shares");
	fputs(",\"rows\":[", out);
	for (guint i = 0; i < table->shown; i++) {
		const struct function_row *row = function_row(table->rows, i);

		fputs(i ? ",\n" : "\n", out);
		write_name(table, row->label, out);
		write_figure(table, "self", row->self_before, row->self, out);
		write_figure(table, "total", row->total_before, row->total, out);
		write_neighbours(table, "callers", table->callers, row->label, out);
		write_neighbours(table, "callees", table->callees, row->label, out);
		fputc('}', out);
	}
	fputs("]}\n", out);
}
