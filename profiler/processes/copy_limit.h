/*
 * Learns how many bytes BPF should copy from a stack whose top it cannot find, such as a fiber's.
 * The limit starts at the full --stack-size. After enough walks in a row that were not cut short,
 * it drops to twice the deepest stack seen. A walk that is cut short lifts it again.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define SMALLEST_COPY_LIMIT (32 << 10)
#define WALKS_TO_LEARN_FROM 16

struct copy_limit {
	/* The current limit, or 0 for the full size. */
	uint32_t bytes;
	uint32_t deepest;
	/* Walks since the last one that was cut short. */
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
