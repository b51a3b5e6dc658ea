/* The functions that a runtime has generated. Later ones may take the addresses of earlier ones. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct generated_function {
	uint64_t start;
	uint64_t end;
	/* It was there by this time. */
	uint64_t time;
	const char *name;
	/* For whoever puts it in a profile: its id there plus one, or 0. */
	uint32_t location;
};

struct code_table {
	GArray *functions;
	GStringChunk *names;
	/* From a page to the indexes of the functions in it, oldest first. */
	GHashTable *pages;
	size_t bytes;
	/* It has reached its limit, and takes no more. */
	bool is_full;
};

void code_table_init(struct code_table *table);
void code_table_clear(struct code_table *table);
void code_table_add(struct code_table *table, uint64_t start, uint64_t size, uint64_t time,
		    const char *name);
/* What was at the address then. NULL if nothing ever was. It lasts until the next addition. */
struct generated_function *code_table_find(const struct code_table *table, uint64_t address,
					   uint64_t time);
