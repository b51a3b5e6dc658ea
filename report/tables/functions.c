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
	const struct comparison *comparison = &ordering->tree->comparison;
	double by_self = fabs(comparison_change(comparison, right->self_before, right->self)) -
			 fabs(comparison_change(comparison, left->self_before, left->self));
	double by_total = fabs(comparison_change(comparison, right->total_before, right->total)) -
			  fabs(comparison_change(comparison, left->total_before, left->total));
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

	for (guint i = 0; i < rows->len; i++) {
		struct function_row row = *function_row(rows, i);

		if (row.total || row.total_before)
			*function_row(rows, kept++) = row;
	}
	g_array_set_size(rows, kept);
	g_array_sort_with_data(rows, compare_rows, &(struct ordering){ tree, order });
	return rows;
}

/*
 * For each node whose label is also further out on its path, the node that the nearest of those
 * calls. For the others, TREE_ROOT. Free it with g_free.
 */
static uint32_t *find_recursion(const struct call_tree *tree)
{
	uint32_t *through = g_new0(uint32_t, tree->nodes->len), depth = 0, length = 0;
	/* For each label, the depth of its innermost node on the path, or 0. */
	g_autofree uint32_t *depths = g_new0(uint32_t, tree->labels->len);
	g_autofree struct step {
		uint32_t node;
		uint32_t label;
		uint32_t outer_depth;
	} *path = g_new0(struct step, tree->nodes->len);

	for (uint32_t id = TREE_ROOT; (id = call_tree_next(tree, id, true, &depth)) != TREE_ROOT;) {
		uint32_t label = tree_node(tree, id)->label;

		for (; length >= depth; length--)
			depths[path[length - 1].label] = path[length - 1].outer_depth;
		path[length++] = (struct step){ id, label, depths[label] };
		through[id] = depths[label] ? path[depths[label]].node : TREE_ROOT;
		depths[label] = depth;
	}
	return through;
}

GArray *functions_list(const struct call_tree *tree, enum function_order order)
{
	GArray *rows = row_for_each_label(tree);
	g_autofree uint32_t *recursion = find_recursion(tree);

	for (uint32_t id = TREE_ROOT + 1; id < tree->nodes->len; id++) {
		const struct tree_node *node = tree_node(tree, id);
		struct function_row *row = function_row(rows, node->label);

		row->self += node->self;
		row->self_before += node->self_before;
		if (!recursion[id]) {
			row->total += node->total;
			row->total_before += node->total_before;
		}
	}
	for (guint label = 0; label < rows->len; label++) {
		struct function_row *row = function_row(rows, label);

		row->label = label;
		/*
		 * Processes and threads get no row unless they have self weight. In other tools'
		 * folded stacks, the frame that is read as the process may be a function.
		 */
		if (tree_label(tree, label)->kind >= LABEL_PROCESS && !row->self &&
		    !row->self_before)
			*row = (struct function_row){ 0 };
	}
	return compact_and_sort(tree, rows, order);
}

static void free_rows(gpointer rows)
{
	if (rows)
		g_array_unref(rows);
}

/* Each function's callers, or its callees, while they are being summed. */
struct neighbours {
	GPtrArray *by_label;
	struct pair_table *indexes;
};

static struct neighbours neighbours_begin(const struct call_tree *tree)
{
	GPtrArray *by_label = g_ptr_array_new_with_free_func(free_rows);

	g_ptr_array_set_size(by_label, (int)tree->labels->len);
	return (struct neighbours){ by_label, pair_table_new() };
}

static struct function_row *neighbour(struct neighbours *neighbours, uint32_t of, uint32_t label)
{
	GArray **rows = (GArray **)&neighbours->by_label->pdata[of];
	struct function_row row = { label };
	uint32_t index;

	*rows = *rows ?: g_array_new(false, false, sizeof(row));
	if (!pair_table_find(neighbours->indexes, pair_key(of, label), &index))
		index = pair_table_add(neighbours->indexes, pair_key(of, label),
				       g_array_append_val(*rows, row)->len - 1);
	return function_row(*rows, index);
}

static GPtrArray *neighbours_finish(struct neighbours *neighbours, const struct call_tree *tree)
{
	for (guint label = 0; label < neighbours->by_label->len; label++) {
		if (neighbours->by_label->pdata[label])
			compact_and_sort(tree, neighbours->by_label->pdata[label], ORDER_BY_TOTAL);
	}
	pair_table_free(neighbours->indexes);
	return neighbours->by_label;
}

/* In a recursion, only the outermost call counts, so that the rows add up to the function's total.
 */
GPtrArray *functions_callers(const struct call_tree *tree)
{
	struct neighbours callers = neighbours_begin(tree);
	g_autofree uint32_t *recursion = find_recursion(tree);

	for (uint32_t id = TREE_ROOT + 1; id < tree->nodes->len; id++) {
		const struct tree_node *node = tree_node(tree, id);
		struct function_row *row;

		if (recursion[id])
			continue;
		row = neighbour(&callers, node->label, tree_node(tree, node->parent)->label);
		row->total += node->total;
		row->total_before += node->total_before;
	}
	return neighbours_finish(&callers, tree);
}

/* In a recursion, only the innermost call counts: each takes its weight from the one before. */
GPtrArray *functions_callees(const struct call_tree *tree)
{
	struct neighbours callees = neighbours_begin(tree);
	g_autofree uint32_t *recursion = find_recursion(tree);

	for (uint32_t id = TREE_ROOT + 1; id < tree->nodes->len; id++) {
		const struct tree_node *node = tree_node(tree, id);
		struct function_row *row =
			neighbour(&callees, tree_node(tree, node->parent)->label, node->label);

		row->total += node->total;
		row->total_before += node->total_before;
		if (!recursion[id])
			continue;
		row = neighbour(&callees, node->label, tree_node(tree, recursion[id])->label);
		row->total -= node->total;
		row->total_before -= node->total_before;
	}
	return neighbours_finish(&callees, tree);
}
