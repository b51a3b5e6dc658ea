/* The hottest functions, or those that changed most, as plain text. */
#pragma once

#include <stdio.h>

#include "report/tables/functions.h"

struct table_options {
	enum function_order order;
	/* 0 for every function. */
	uint64_t limit;
	bool shows_callers;
};

void table_write(const struct profile *profile, const struct view_options *view,
		 const struct table_options *options, FILE *out);
/* A call tree in which the inlined and out-of-line copies of a function share one label. */
struct call_tree *table_tree_new(const struct view_options *view);
