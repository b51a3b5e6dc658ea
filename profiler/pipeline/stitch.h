/*
 * Completes a cut stack from what was seen outside the same frame before: the same call, at the
 * same stack pointer, in the same thread. If two answers were ever seen, it gives neither.
 */
#pragma once

#include "profiler/processes/processes.h"

/*
 * Learns from a whole stack, and tries to complete one whose snapshot ended. Returns whether it
 * did: `outer` then holds the missing frames, innermost first.
 */
bool stitch(struct thread *thread, const struct unspool_snapshot *snapshot,
	    enum unspool_method method, const struct unspool_stack *stack, GArray *outer);
