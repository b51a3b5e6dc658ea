/* Walks a sample again when JIT code that it may have run was replaced at about that time. */
#pragma once

#include "profiler/processes/processes.h"

struct rewalker;

struct rewalker *rewalker_new(enum unspool_method method);
void rewalker_free(struct rewalker *rewalker);

/*
 * Walks with the code from before `time` and with that from after, and gives what holds either way.
 * The frames last until the next call. Returns whether the two conflicted, so that the stack is cut
 * short.
 */
bool rewalk(struct rewalker *rewalker, const struct unspool_snapshot *snapshot, uint64_t time,
	    struct unspool_stack *ret);
/* Whether the stack ends as it would with code that did not exist yet, or no longer does. */
bool code_misfits(const struct unspool_stack *stack);
