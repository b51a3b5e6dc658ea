/* Replays a corpus through unwinders, and times them. */
#pragma once

#include <stdio.h>

#include "bench/unwinder.h"

/* Whether the snapshots are in the CPU's cache when a walk is timed. */
enum memory { MEMORY_HOT, MEMORY_COLD, MEMORY_KINDS };

struct result {
	const struct unwinder *unwinder;
	void *state;
	/* The first pass starts with empty caches, and includes opening the binaries. */
	uint64_t first_pass_ns;
	/* The growth in private memory during the first pass. */
	uint64_t memory_bytes;
	uint64_t frames;
	/* Its stacks, compared with the first unwinder's: equal, a prefix of it, or neither. */
	uint64_t equal;
	uint64_t shorter;
	uint64_t different;
	/* For each batch, its best time. */
	GArray *best_ns[MEMORY_KINDS];
	/* The sum of those best times. */
	uint64_t total_ns[MEMORY_KINDS];
};

/*
 * The caller sets each result's `unwinder`. Stacks that differ from the first unwinder's are listed
 * on `differences`, unless that is NULL.
 */
void measure(const struct corpus *corpus, struct result *results, size_t count, FILE *differences);
