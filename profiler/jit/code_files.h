/* The two kinds of file in which a runtime names its code. Both grow while they are read. */
#pragma once

#include <sys/types.h>

#include "profiler/jit/code_table.h"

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

struct jit_dump {
	off_t offset;
	/* Its times are in a CPU's ticks. */
	bool has_foreign_clock;
	bool is_damaged;
};

/* Adds the whole records that are new. `time` stands in for times that are of no use. */
void jit_dump_read(struct jit_dump *dump, int fd, uint64_t time, struct code_table *table);
