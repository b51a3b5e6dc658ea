#include "profiler/top/browser.h"

#include "profiler/cli/output_file.h"
#include "profiler/top/window.h"
#include "report/formats/formats.h"
#include "report/tables/own_code.h"

void browser_init(struct browser *browser, const struct view_options *view)
{
	*browser =
		(struct browser){ *view, .search = g_string_new(NULL),
				  .rows = g_array_new(false, false, sizeof(struct function_row)) };
	browser_update(browser);
}

void browser_clear(struct browser *browser)
{
	window_clear(&browser->window);
	g_free(browser->function);
	g_free(browser->thread_title);
	g_string_free(browser->search, true);
	table_free(browser->table);
	profile_free(browser->profile);
	g_array_unref(browser->rows);
}

static bool lists_neighbours(const struct browser *browser)
{
	return browser->kind == LIST_CALLERS || browser->kind == LIST_CALLEES;
}

/* NULL if there are none. */
static const GArray *unfiltered_rows(const struct browser *browser)
{
	const struct table *table = browser->table;

	for (guint i = 0; lists_neighbours(browser) && i < table->rows->len; i++) {
		uint32_t label = function_row(table->rows, i)->label;
		g_autofree char *name = table_name(table, label);

		if (strcmp(name, browser->function) == 0)
			return (table->callers ?: table->callees)->pdata[label];
	}
	return lists_neighbours(browser) ? NULL : table->rows;
}

void browser_update(struct browser *browser)
{
	struct view_options view = browser->view;
	const GArray *rows;

	g_clear_pointer(&browser->table, table_free);
	profile_free(browser->profile);
	browser->profile =
		window_merge(&browser->window, browser->kind == LIST_THREADS ? 0 : browser->tid);
	charge_own_code(browser->profile);
	if (browser->kind == LIST_THREADS)
		view.grouping = (struct grouping){ 1, { GROUP_THREAD } };
	browser->table =
		table_new(browser->profile, &view,
			  &(struct table_options){ browser->order, 0, browser->kind == LIST_CALLERS,
						   browser->kind == LIST_CALLEES });
	rows = unfiltered_rows(browser);
	g_array_set_size(browser->rows, 0);
	for (guint i = 0; rows && i < rows->len; i++) {
		if (strcasestr(tree_label(browser->table->tree, function_row(rows, i)->label)->text,
			       browser->search->str))
			g_array_append_vals(browser->rows, function_row(rows, i), 1);
	}
}

void browser_show(struct browser *browser, enum listing_kind kind)
{
	browser->kind = kind;
	browser->selected = 0;
	g_string_truncate(browser->search, 0);
}

static void choose_thread(struct browser *browser, const char *wanted)
{
	for (guint id = 0; id < browser->profile->threads->len; id++) {
		g_autofree char *title = profile_thread_title(profile_thread(browser->profile, id));

		if (strcmp(title, wanted) != 0)
			continue;
		browser->tid = (int)profile_thread(browser->profile, id)->tid;
		g_free(browser->thread_title);
		browser->thread_title = g_steal_pointer(&title);
	}
}

void browser_open(struct browser *browser, enum listing_kind kind)
{
	g_autofree char *name = NULL;

	if (browser->selected < 0 || (guint)browser->selected >= browser->rows->len)
		return;
	name = table_name(browser->table, function_row(browser->rows, browser->selected)->label);
	if (browser->kind == LIST_THREADS) {
		choose_thread(browser, name);
		kind = LIST_FUNCTIONS;
	} else {
		g_free(browser->function);
		browser->function = g_steal_pointer(&name);
	}
	browser_show(browser, kind);
}

void browser_go_back(struct browser *browser)
{
	if (!browser->search->len && browser->kind == LIST_FUNCTIONS)
		browser->tid = 0;
	browser_show(browser, browser->search->len ? browser->kind : LIST_FUNCTIONS);
}

char *browser_heading(const struct browser *browser)
{
	static const char *const headings[] = { "FUNCTION", "CALLERS OF ", "CALLEES OF ",
						"THREAD" };
	GString *text = g_string_new(headings[browser->kind]);

	if (lists_neighbours(browser))
		g_string_append(text, browser->function);
	if (browser->tid && browser->kind != LIST_THREADS)
		g_string_append_printf(text, ", in %s", browser->thread_title);
	if (browser->search->len)
		g_string_append_printf(text, ", matching '%s'", browser->search->str);
	return g_string_free(text, false);
}

char *browser_shares(const struct browser *browser, const struct function_row *row)
{
	double percent = 100 / (double)MAX(browser->profile->total_weight, 1);

	if (!row)
		return g_strdup_printf("%7s %7s", lists_neighbours(browser) ? "" : "SELF", "TOTAL");
	return lists_neighbours(browser)
		       ? g_strdup_printf("%14.1f%%", (double)row->total * percent)
		       : g_strdup_printf("%6.1f%% %6.1f%%", (double)row->self * percent,
					 (double)row->total * percent);
}

static void write_rows(const struct browser *browser, FILE *out)
{
	g_autofree char *description = profile_describe(browser->profile),
			*columns = browser_shares(browser, NULL),
			*heading = browser_heading(browser);

	fprintf(out, "%s: %s\n\n%s  %s\n", browser->profile->title, description, columns, heading);
	for (guint i = 0; i < browser->rows->len; i++) {
		g_autofree char *shares = browser_shares(browser, function_row(browser->rows, i)),
				*name = table_name(browser->table,
						   function_row(browser->rows, i)->label);

		fprintf(out, "%s  %s\n", shares, name);
	}
}

bool browser_save(const struct browser *browser, const char *path, GError **error)
{
	const struct format *format = format_by_ending(path);
	/* The one that is listed has its stacks cut by charge_own_code. */
	g_autoptr(Profile) whole =
		window_merge(&browser->window, browser->kind == LIST_THREADS ? 0 : browser->tid);
	g_autofree char *endings = format_list(true);
	struct output_file file = { 0 };
	bool is_saved;

	if (!format && !g_str_has_suffix(path, ".txt"))
		return fail(error, "end the name in one of .txt, %s", endings);
	is_saved = output_file_open(&file, path, error);
	if (is_saved && format)
		format->write(whole, &browser->view, file.stream);
	else if (is_saved)
		write_rows(browser, file.stream);
	is_saved = is_saved && output_file_publish(&file, error);
	output_file_close(&file);
	return is_saved;
}
