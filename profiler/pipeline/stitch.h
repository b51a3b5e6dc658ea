/*
 * --stitch: completes a stack that is deeper than its snapshot, from the thread's earlier stacks.
 * If its outermost frame was seen before, with the same call site and stack pointer, the callers
 * from then are appended. Nothing is appended if any of those frames has had two different callers.
 */
#pragma once

#include "profiler/processes/processes.h"

/*
 * Learns from a whole stack, and tries to complete one whose snapshot ended. Returns whether it
 * did: `outer` then holds the missing frames, innermost first.
 */
bool stitch(struct thread *thread, const struct unspool_snapshot *snapshot,
	    enum unspool_method method, const struct unspool_stack *stack, GArray *outer);
