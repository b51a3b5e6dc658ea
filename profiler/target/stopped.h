/*
 * Stops one thread with ptrace, for a moment. If we die meanwhile, the kernel lets it go on, with
 * any signal that it was about to take. Only the thread that stopped it may release it.
 */
#pragma once

#include "profiler/target/thread_state.h"

struct stop_options {
	const struct unspool_arch *arch;
	uint64_t timeout_ns;
	/* It was running a moment ago, so a wait that starts over gets hardly any longer. */
	bool restarts_timed_waits;
};

struct stopped_thread {
	struct thread_state state;
	/* It had begun to wait in a system call. */
	bool was_waiting;
};

/* Returns 0 or an errno value. Call thread_release in either case. */
int thread_stop(int tid, const struct stop_options *options, struct stopped_thread *ret);
/* Returns false if the thread is on its way to a stop or to its end. Call it again later then. */
bool thread_release(int tid);
