/*
 * Learns where a process's stacks lie, from its walks, for the stacks whose ends BPF cannot find:
 * those of fibers, of libraries that grow a stack in segments, and of languages that keep their
 * own.
 */
#pragma once

#include "profiler/events/copy_plan.h"
#include "profiler/events/event.h"
#include "unwind/unspool.h"

/* A zeroed one has learnt nothing. */
struct stack_extents {
	struct copy_plan plan;
	/* The most that a walk has needed of a stack whose top is not known. */
	uint32_t deepest;
	/* Walks on such stacks since one was cut short. */
	uint32_t uncut_walks;
	bool has_left_first_stack;
	/* For each of the plan's extra stacks, when a walk last needed it. */
	uint64_t needed_at[MAX_EXTRA_STACKS];
	/* The address that the last cut walk lacked. */
	uint64_t last_missing;
};

struct walked_sample {
	const struct event *event;
	const struct unspool_snapshot *snapshot;
	const struct unspool_stack *stack;
	enum unspool_method method;
	/* The --stack-size that it was taken with. */
	uint32_t most_bytes;
};

/* Returns whether the plan has changed. */
bool stack_extents_learn(struct stack_extents *extents, const struct walked_sample *sample);
