/* A batch of samples, and how one thread unwinds it. */
#pragma once

#include "profiler/processes/processes.h"

/* The most snapshots that are walked together. */
#define WALK_BATCH 256
/* Past this, a batch's stacks would fall out of the CPU's cache while they wait. */
#define MAX_BATCH_BYTES ((size_t)2 << 20)

struct batch {
	size_t count;
	size_t bytes;
	size_t range_count;
	struct code_view view;
	struct event *events[WALK_BATCH];
	struct thread *threads[WALK_BATCH];
	/* Where each stack is expected to end, or 0. Nothing above that is read from a file at
	 * first. */
	uint64_t outer_sps[WALK_BATCH];
	struct unspool_range ranges[2 * WALK_BATCH + MAX_EVENT_RANGES];
	/* Those whose stack is in a file have its bytes only during the walk. */
	struct unspool_snapshot snapshots[WALK_BATCH];

	/* The results. */
	struct unspool_stack stacks[WALK_BATCH];
	GArray *frames;
	/* A change of JIT code has cut a stack short. */
	bool met_rewrite;
	/* As in struct code_view. */
	unsigned surprises;
};

struct batch *batch_new(void);
void batch_free(void *batch);
/* Takes the sample. Returns whether the batch is now full. */
bool batch_add(struct batch *batch, struct event *sample, struct thread *thread);
/* Frees its samples. */
void batch_empty(struct batch *batch);

/* A walker with its caches. It belongs to one thread at a time. */
struct batch_walker;

struct batch_walker *batch_walker_new(enum unspool_method method);
void batch_walker_free(void *walker);
/* It changes nothing but the batch, the walker, and the processes' copies of JIT code. */
void batch_walk(struct batch *batch, struct batch_walker *walker);
