/* A call tree's weights, summed for each function. */
#pragma once

#include "report/model/call_tree.h"

enum function_order { ORDER_BY_SELF, ORDER_BY_TOTAL };

/* A recursive function counts once for each stack in its `total`. */
struct function_row {
	uint32_t label;
	uint64_t self;
	uint64_t total;
	uint64_t self_before;
	uint64_t total_before;
};

/*
 * An array of function_row: heaviest first or, against a baseline, most changed first. Call
 * call_tree_weigh before.
 */
GArray *functions_list(const struct call_tree *tree, enum function_order order);
/*
 * For each label, NULL or an array with a row for each of its callers, heaviest first. A row's
 * `total` is the weight of that caller's calls.
 */
GPtrArray *functions_callers(const struct call_tree *tree);
/* The same for callees. With a function's own weight, they add up to its total. */
GPtrArray *functions_callees(const struct call_tree *tree);

#define function_row(rows, index) (&g_array_index(rows, struct function_row, index))
