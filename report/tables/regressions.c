#include "report/tables/regressions.h"

static bool grew(const struct comparison *comparison, uint64_t before, uint64_t after, double least)
{
	return comparison_change(comparison, before, after) > least &&
	       comparison_is_beyond_noise(comparison, before, after);
}

static char *describe(const struct table *table, uint32_t label, const char *how, uint64_t before,
		      uint64_t after)
{
	uint64_t old = table_baseline_weight(table, before),
		 whole = table_baseline_weight(table, table->tree->options.baseline->total_weight);
	g_autofree char *name = table_name(table, label),
			*from = profile_amount(table->profile->unit, old),
			*to = profile_amount(table->profile->unit, after);

	return g_strdup_printf("%s grew%s from %s to %s, by %.1f%% of the total before", name, how,
			       from, to, 100 * (double)(after - old) / (double)MAX(whole, 1));
}

void find_regressions(const struct table *table, double percent, GPtrArray *found,
		      GPtrArray *doubtful)
{
	const struct comparison *shown = &table->tree->comparison;
	struct comparison amounts =
		comparison_of(table->tree->options.baseline, table->profile, true);
	double limit = percent / 100 * amounts.whole[0] * amounts.rate;

	for (guint i = 0; i < table->rows->len; i++) {
		const struct function_row *row = function_row(table->rows, i);

		if (grew(&amounts, row->self_before, row->self, limit))
			g_ptr_array_add(found, describe(table, row->label, "", row->self_before,
							row->self));
		/* Where shares are compared, a machine that is a little slower must not fail main.
		 */
		else if (grew(&amounts, row->total_before, row->total, limit) &&
			 grew(shown, row->total_before, row->total, 0))
			g_ptr_array_add(found, describe(table, row->label, ", with its callees,",
							row->total_before, row->total));
		else if (comparison_change(&amounts, row->self_before, row->self) > limit)
			g_ptr_array_add(doubtful, describe(table, row->label, "", row->self_before,
							   row->self));
	}
}
