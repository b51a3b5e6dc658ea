/* A call tree's weights, summed for each function. */
#pragma once

#include "report/model/call_tree.h"

enum function_order { ORDER_BY_SELF, ORDER_BY_TOTAL };

/* A recursive function counts once for each stack in its `total`. */
struct function_row {
	uint32_t label;
	uint64_t self;
	uint64_t total;
	double self_before;
	double total_before;
};

/*
 * An array of function_row: heaviest first or, against a baseline, most changed first. Call
 * call_tree_weigh before.
 */
GArray *functions_list(const struct call_tree *tree, enum function_order order);
/* One row for each caller of the label. Its `total` is the weight of its calls to the label. */
GArray *functions_callers(const struct call_tree *tree, uint32_t label);

#define function_row(rows, index) (&g_array_index(rows, struct function_row, index))
