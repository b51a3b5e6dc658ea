/* Takes the stack of a thread that is blocked, without waking it. */
#pragma once

#include "profiler/events/event.h"

struct waiter {
	int pid;
	int tid;
	/* The wait counts from here. */
	uint64_t since;
};

/* Adds a sample for each that is blocked, and stays so while it is read. 0 is the default size. */
void snapshot_blocked(GArray *waiters, uint32_t stack_size, GPtrArray *events);
