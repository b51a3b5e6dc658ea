/*
 * Learns how much BPF must copy of a process's stacks whose ends it cannot know, such as fibers'.
 * It begins with all that is allowed, and comes down to what the walks need.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define SMALLEST_REACH (32 << 10)
#define WALKS_TO_LEARN_FROM 16

struct reach {
	/* As the sampler was last told. 0 for all. */
	uint32_t bytes;
	uint32_t deepest;
	uint32_t walks;
};

/* Returns whether `bytes` has changed. */
static inline bool reach_learn(struct reach *reach, uint64_t depth, bool was_cut)
{
	uint32_t before = reach->bytes;

	reach->deepest = (uint32_t)MAX(reach->deepest, MIN(depth, INT32_MAX / 2));
	reach->walks = was_cut ? 0 : MIN(reach->walks + 1, WALKS_TO_LEARN_FROM);
	if (reach->walks < WALKS_TO_LEARN_FROM)
		reach->bytes = 0;
	else if (!before || 3 * reach->deepest / 2 > before)
		reach->bytes = MAX(2 * reach->deepest, SMALLEST_REACH);
	return reach->bytes != before;
}
