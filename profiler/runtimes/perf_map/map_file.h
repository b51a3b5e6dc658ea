/* Reads a perf map, which grows or is rewritten while it is read. */
#pragma once

#include <sys/types.h>

#include "profiler/runtimes/code_table.h"

#define PERF_MAP_TAIL 64

/* Lines of "START SIZE NAME". A zeroed one has read nothing. */
struct perf_map {
	off_t offset;
	/* The bytes before `offset`, which show whether the file has been written anew. */
	char tail[PERF_MAP_TAIL];
};

/* Adds the whole lines that are new, as of `time`. At the end, a line needs no newline. */
void perf_map_read(struct perf_map *map, int fd, uint64_t time, bool is_last,
		   struct code_table *table);
