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

/* Takes a sample while its thread is still blocked, and returns it with more copied. */
typedef struct event *extend_function(void *context, struct event *sample);

/*
 * Sorts `waiters` by process, and appends a ROLE_WAITING sample for each thread that stays blocked
 * while it is read. A `stack_size` of 0 means the default. `extend` may be NULL.
 */
void snapshot_blocked(GArray *waiters, uint32_t stack_size, extend_function *extend, void *context,
		      GPtrArray *events);

/* False if the thread is running, or could be. */
bool blocked_position(int tid, uint64_t *sp_ret, uint64_t *pc_ret);
/* The first argument of the system call that it is blocked in, or 0. */
uint64_t blocked_argument(int tid);
/* The base of its %fs, or 0. It works for glibc's threads. */
uint64_t blocked_thread_pointer(int tid);
