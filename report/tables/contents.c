#include "report/tables/contents.h"

#include "report/model/text.h"
#include "report/tables/table.h"

#define MOST_LISTED 6

static void list_heaviest(GString *text, const struct profile *profile, const char *what,
			  enum group_key key)
{
	struct view_options view = { .grouping = { 1, { key } } };
	g_autoptr(Table) table =
		table_new(profile, &view, &(struct table_options){ ORDER_BY_SELF, MOST_LISTED });

	g_string_append_printf(text, ". Its %s: ", what);
	for (guint i = 0; i < table->shown; i++) {
		g_autofree char *name = brief_name(
			tree_label(table->tree, function_row(table->rows, i)->label)->text);

		g_string_append_printf(text, "%s%s", i ? ", " : "", name);
	}
	if (table->shown < table->rows->len)
		g_string_append_printf(text, " and %u more", table->rows->len - table->shown);
}

char *describe_contents(const struct profile *profile, const struct filter *filter)
{
	g_autofree char *description = profile_describe(profile);
	GString *text = g_string_new(description);
	bool has_tids = filter->tids && filter->tids->len;

	if (filter->pids && filter->pids->len)
		list_heaviest(text, profile, "processes", GROUP_PROCESS);
	if (has_tids || filter->comm)
		list_heaviest(text, profile, "threads", GROUP_THREAD);
	if (filter->focus || filter->ignore)
		list_heaviest(text, profile, "hottest functions", GROUP_FUNCTION);
	return g_string_free(text, false);
}
