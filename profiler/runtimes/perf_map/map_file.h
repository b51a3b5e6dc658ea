/* Reads a perf map, which grows or is rewritten while it is read. */
#pragma once

#include <sys/types.h>

#include "profiler/runtimes/code_table.h"

#define PERF_MAP_TAIL 64

/* The read position in a file of "START SIZE NAME" lines. A zeroed one has read nothing. */
struct perf_map {
	off_t offset;
	/* The bytes just before `offset`. If they change, the file has been rewritten. */
	char tail[PERF_MAP_TAIL];
};

/*
 * Adds the complete lines since the last call, as functions that existed by `time`. With `is_last`,
 * the final line needs no newline.
 */
void perf_map_read(struct perf_map *map, int fd, uint64_t time, bool is_last,
		   struct code_table *table);
