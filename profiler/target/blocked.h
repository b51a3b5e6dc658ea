/*
 * Snapshots a blocked thread without waking it, from /proc/TID/syscall and its memory. The only
 * registers that this gives are the stack pointer and the program counter.
 */
#pragma once

#include "profiler/events/event.h"

struct waiter {
	int pid;
	int tid;
	/* When the wait began. */
	uint64_t since;
};

/*
 * Sorts `waiters` by process, and appends a ROLE_WAITING sample for each thread that stays blocked
 * while it is read. A `stack_size` of 0 means the default.
 */
void snapshot_blocked(GArray *waiters, uint32_t stack_size, GPtrArray *events);
