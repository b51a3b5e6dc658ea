/* Replays a corpus through unwinders, and times them. */
#pragma once

#include <stdio.h>

#include "bench/unwinder.h"

enum memory { MEMORY_HOT, MEMORY_COLD, MEMORY_KINDS };

struct result {
	const struct unwinder *unwinder;
	void *state;
	/* From nothing, with opening the binaries. */
	uint64_t first_pass_ns;
	uint64_t memory_bytes;
	uint64_t frames;
	/* Stacks, against the first unwinder's. */
	uint64_t equal;
	uint64_t shorter;
	uint64_t different;
	/* For each batch, its best time. */
	GArray *best_ns[MEMORY_KINDS];
	uint64_t total_ns[MEMORY_KINDS];
};

/* Each result comes with its unwinder set. Differing stacks are listed if `differences` is. */
void measure(const struct corpus *corpus, struct result *results, size_t count, FILE *differences);
