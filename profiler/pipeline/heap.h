/* Adds sampled allocations to the profile, and releases each from the levels when it is freed. */
#pragma once

#include "profiler/pipeline/tally.h"

struct heap {
	struct tally *tally;
	const struct processes *processes;
	/* The EVENT_FREEs that may come after samples that are still being walked, oldest first. */
	GQueue frees;
};

void heap_clear(struct heap *heap);
void heap_allocate(struct heap *heap, struct thread *thread, const struct event *sample,
		   uint32_t stack);
/* Takes the event. */
void heap_queue_free(struct heap *heap, struct event *event);
/* Call it once every sample up to `time` has been added. */
void heap_apply_frees(struct heap *heap, uint64_t time);
/* After tally_move: the new profile begins with the blocks of the processes that still run. */
void heap_move(struct heap *heap, struct stack_copier *copier);
