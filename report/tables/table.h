/* The hottest functions or groups, or those that changed most, as plain text or as JSON. */
#pragma once

#include <stdio.h>

#include "report/tables/functions.h"

struct table_options {
	enum function_order order;
	/* 0 for every row. */
	uint64_t limit;
	bool shows_callers;
	bool shows_callees;
};

struct table {
	const struct profile *profile;
	struct call_tree *tree;
	/* Of struct function_row. Only the first `shown` are written. */
	GArray *rows;
	guint shown;
	/* As from functions_callers and functions_callees, or NULL. */
	GPtrArray *callers;
	GPtrArray *callees;
};

struct table *table_new(const struct profile *profile, const struct view_options *view,
			const struct table_options *options);
void table_free(struct table *table);
typedef struct table Table;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* A row's name, with two spaces between a group's keys. Free it with g_free. */
char *table_name(const struct table *table, uint32_t label);
/* A weight of the baseline, in the unit of the profile. */
uint64_t table_baseline_weight(const struct table *table, uint64_t weight);

void table_write_text(const struct table *table, FILE *out);
void table_write_json(const struct table *table, FILE *out);
