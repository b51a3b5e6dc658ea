/* A call tree's weights, summed for each function. */
#pragma once

#include "report/model/call_tree.h"

enum function_order { ORDER_BY_SELF, ORDER_BY_TOTAL };

/* A function that is on a stack several times counts once in its total. */
struct function_row {
	uint32_t label;
	uint64_t self;
	uint64_t total;
	double self_before;
	double total_before;
};

/* Heaviest first, or against a baseline, most changed first. The tree must be weighed. */
GArray *functions_list(const struct call_tree *tree, enum function_order order);
/* One row for each caller of the label, with what went through it as its total. */
GArray *functions_callers(const struct call_tree *tree, uint32_t label);

#define function_row(rows, index) (&g_array_index(rows, struct function_row, index))
