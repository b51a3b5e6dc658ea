#include "report/tables/functions.h"

#include <math.h>
#include <string.h>

#include "report/model/pair_table.h"

struct ordering {
	const struct call_tree *tree;
	enum function_order order;
};

static int compare_rows(gconstpointer a, gconstpointer b, gpointer context)
{
	const struct ordering *ordering = context;
	const struct function_row *left = a, *right = b;
	double by_self = fabs((double)right->self - right->self_before) -
			 fabs((double)left->self - left->self_before);
	double by_total = fabs((double)right->total - right->total_before) -
			  fabs((double)left->total - left->total_before);
	double first = ordering->order == ORDER_BY_SELF ? by_self : by_total;
	double difference = first != 0 ? first : by_self + by_total;

	if (difference != 0)
		return difference > 0 ? 1 : -1;
	return strcmp(tree_label(ordering->tree, left->label)->text,
		      tree_label(ordering->tree, right->label)->text);
}

static GArray *row_for_each_label(const struct call_tree *tree)
{
	return g_array_set_size(g_array_new(false, true, sizeof(struct function_row)),
				tree->labels->len);
}

static GArray *compact_and_sort(const struct call_tree *tree, GArray *rows,
				enum function_order order)
{
	guint kept = 0;

	for (guint label = 0; label < rows->len; label++) {
		struct function_row row = *function_row(rows, label);

		row.label = label;
		if (row.total || row.total_before > 0)
			*function_row(rows, kept++) = row;
	}
	g_array_set_size(rows, kept);
	g_array_sort_with_data(rows, compare_rows, &(struct ordering){ tree, order });
	return rows;
}

/* For each node, whether its label is also further out on its path. Free it with g_free. */
static bool *find_recursion(const struct call_tree *tree)
{
	bool *is_recursive = g_new0(bool, tree->nodes->len);
	g_autofree uint32_t *times_on_path = g_new0(uint32_t, tree->labels->len);
	g_autoptr(GArray) path = g_array_new(false, false, sizeof(uint32_t));
	uint32_t depth = 0;

	for (uint32_t id = TREE_ROOT; (id = call_tree_next(tree, id, true, &depth)) != TREE_ROOT;) {
		const struct tree_node *node = tree_node(tree, id);

		for (; path->len >= depth; g_array_set_size(path, path->len - 1))
			times_on_path[g_array_index(path, uint32_t, path->len - 1)]--;
		g_array_append_vals(path, &node->label, 1);
		is_recursive[id] = times_on_path[node->label]++ > 0;
	}
	return is_recursive;
}

GArray *functions_list(const struct call_tree *tree, enum function_order order)
{
	GArray *rows = row_for_each_label(tree);
	g_autofree bool *is_recursive = find_recursion(tree);

	for (uint32_t id = TREE_ROOT + 1; id < tree->nodes->len; id++) {
		const struct tree_node *node = tree_node(tree, id);
		struct function_row *row = function_row(rows, node->label);

		row->self += node->self;
		row->self_before += node->self_before;
		if (!is_recursive[id]) {
			row->total += node->total;
			row->total_before += node->total_before;
		}
	}
	for (guint label = 0; label < rows->len; label++) {
		struct function_row *row = function_row(rows, label);

		/*
		 * Processes and threads get no row unless they have self weight. In other tools'
		 * folded stacks, the frame that is read as the process may be a function.
		 */
		if (tree_label(tree, label)->kind >= LABEL_PROCESS && !row->self &&
		    row->self_before == 0)
			*row = (struct function_row){ 0 };
	}
	return compact_and_sort(tree, rows, order);
}

static void free_rows(gpointer rows)
{
	if (rows)
		g_array_unref(rows);
}

GPtrArray *functions_callers(const struct call_tree *tree)
{
	GPtrArray *by_label = g_ptr_array_new_with_free_func(free_rows);
	g_autofree bool *is_recursive = find_recursion(tree);
	g_autoptr(PairTable) indexes = pair_table_new();

	g_ptr_array_set_size(by_label, (int)tree->labels->len);
	for (uint32_t id = TREE_ROOT + 1, index; id < tree->nodes->len; id++) {
		const struct tree_node *node = tree_node(tree, id);
		struct function_row caller = { tree_node(tree, node->parent)->label };
		GArray **rows = (GArray **)&by_label->pdata[node->label];

		/* Recursive calls are skipped, so that the rows add up to the function's total. */
		if (is_recursive[id] || (!node->total && node->total_before == 0))
			continue;
		*rows = *rows ?: g_array_new(false, false, sizeof(caller));
		if (!pair_table_find(indexes, pair_key(node->label, caller.label), &index))
			index = pair_table_add(indexes, pair_key(node->label, caller.label),
					       g_array_append_val(*rows, caller)->len - 1);
		function_row(*rows, index)->total += node->total;
		function_row(*rows, index)->total_before += node->total_before;
	}
	for (guint label = 0; label < by_label->len; label++) {
		if (by_label->pdata[label])
			g_array_sort_with_data(by_label->pdata[label], compare_rows,
					       &(struct ordering){ tree, ORDER_BY_TOTAL });
	}
	return by_label;
}
