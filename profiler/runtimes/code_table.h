/* The names of a process's JIT functions, by address and time: a JIT reuses addresses. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct generated_function {
	uint64_t start;
	uint64_t end;
	/* The function existed by this time. 0 if that is not known. */
	uint64_t time;
	const char *name;
	/* Its location id in the current profile plus one, or 0. Set by runtimes_locate(). */
	uint32_t location;
};

struct code_table {
	GArray *functions;
	GStringChunk *names;
	/* From a page number to the indexes of the functions that overlap it, oldest first. */
	GHashTable *pages;
	/* An estimate of the memory in use. */
	size_t bytes;
	/* It has reached its limit, and takes no more. */
	bool is_full;
};

void code_table_init(struct code_table *table);
void code_table_clear(struct code_table *table);
void code_table_add(struct code_table *table, uint64_t start, uint64_t size, uint64_t time,
		    const char *name);
/*
 * The function that was at `address` at `time`, or else the first one there afterwards. NULL if
 * there never was one. The pointer is valid until the next code_table_add.
 */
struct generated_function *code_table_find(const struct code_table *table, uint64_t address,
					   uint64_t time);
