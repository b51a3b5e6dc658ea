/*
 * Learns how much BPF must copy of a process's stacks whose ends it cannot know, such as fibers'.
 * It begins with all that is allowed, and comes down to what the walks need.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define SMALLEST_COPY_LIMIT (32 << 10)
#define WALKS_TO_LEARN_FROM 16

struct copy_limit {
	/* As the sampler was last told. 0 for all. */
	uint32_t bytes;
	uint32_t deepest;
	uint32_t walks;
};

/* Returns whether `bytes` has changed. */
static inline bool copy_limit_learn(struct copy_limit *limit, uint64_t depth, bool was_cut)
{
	uint32_t before = limit->bytes;

	limit->deepest = (uint32_t)MAX(limit->deepest, MIN(depth, INT32_MAX / 2));
	limit->walks = was_cut ? 0 : MIN(limit->walks + 1, WALKS_TO_LEARN_FROM);
	if (limit->walks < WALKS_TO_LEARN_FROM)
		limit->bytes = 0;
	else if (!before || 3 * limit->deepest / 2 > before)
		limit->bytes = MAX(2 * limit->deepest, SMALLEST_COPY_LIMIT);
	return limit->bytes != before;
}
