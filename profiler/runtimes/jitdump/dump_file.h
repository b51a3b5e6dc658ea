/* Reads a jitdump file, which grows while it is read. */
#pragma once

#include <sys/types.h>

#include "profiler/runtimes/code_table.h"

/* A zeroed one has read nothing. */
struct jit_dump {
	off_t offset;
	/* Its times are in a CPU's ticks. */
	bool has_foreign_clock;
	bool is_damaged;
};

/* Adds the whole records that are new. `time` stands in for times that are of no use. */
void jit_dump_read(struct jit_dump *dump, int fd, uint64_t time, struct code_table *table);
