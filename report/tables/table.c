#include "report/tables/table.h"

/* With any escape function, a tree gives the inlined and out-of-line copies of a function one
 * label. */
static void keep_name(GString *name G_GNUC_UNUSED)
{
}

struct table *table_new(const struct profile *profile, const struct view_options *view,
			const struct table_options *options)
{
	struct table table = { profile, call_tree_new(view, keep_name) };

	call_tree_weigh(table.tree, profile);
	table.rows = functions_list(table.tree, options->order);
	table.shown = (guint)MIN(options->limit ?: table.rows->len, table.rows->len);
	table.callers = options->shows_callers ? functions_callers(table.tree) : NULL;
	table.callees = options->shows_callees ? functions_callees(table.tree) : NULL;
	return g_memdup2(&table, sizeof(table));
}

void table_free(struct table *table)
{
	call_tree_free(table->tree);
	g_array_unref(table->rows);
	g_clear_pointer(&table->callers, g_ptr_array_unref);
	g_clear_pointer(&table->callees, g_ptr_array_unref);
	g_free(table);
}

char *table_name(const struct table *table, uint32_t label)
{
	GString *name = g_string_new(NULL);
	g_autofree char *title = call_tree_title(table->tree, label);

	g_string_replace(g_string_append(name, title), GROUP_SEPARATOR, "  ", 0);
	return g_string_free(name, false);
}

uint64_t table_baseline_weight(const struct table *table, uint64_t weight)
{
	double rate = table->tree->comparison.rate;

	return rate == 1 ? weight : (uint64_t)MIN((double)weight * rate + 0.5, 0x1p62);
}
