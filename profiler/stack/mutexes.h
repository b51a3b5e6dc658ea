/* Which thread holds the pthread mutex that another waits for, and which threads wait in a circle.
 */
#pragma once

#include <glib.h>

#include "profiler/runtimes/chain_memory.h"

struct mutex_wait {
	uint64_t mutex;
	/* The id of the thread that holds it, or 0 if this is no wait for a mutex. */
	int owner;
};

/* `futex` is the first argument of the thread's system call. It may be anything. */
struct mutex_wait mutex_wait_read(struct memory_reader target, const struct unspool_arch *arch,
				  uint64_t futex);
/* Whether a thread is waiting for a mutex if it is blocked in a function of that name. */
bool is_mutex_function(const char *name);
/*
 * `owners` maps each waiting thread's id to that of its mutex's owner. Returns each cycle, as an
 * array of ids that begins with the lowest.
 */
GPtrArray *find_deadlocks(GHashTable *owners);
