/* Reads a jitdump file, which grows while it is read. */
#pragma once

#include <sys/types.h>

#include "profiler/runtimes/code_table.h"

/* A zeroed one has read nothing. */
struct jit_dump {
	/* How far its writer's clock is ahead of the events'. */
	int64_t clock_offset;
	off_t offset;
	/* Its timestamps are CPU ticks (JITDUMP_FLAGS_ARCH_TIMESTAMP), not CLOCK_MONOTONIC. */
	bool has_foreign_clock;
	bool is_damaged;
};

/* Adds the complete records since the last call. `time` replaces timestamps that are CPU ticks. */
void jit_dump_read(struct jit_dump *dump, int fd, uint64_t time, struct code_table *table);
