/* Replays a corpus through unwinders, and times them. */
#pragma once

#include <stdio.h>

#include "bench/unwinder.h"

/*
 * The ways in which a pass over the corpus is timed. Hot snapshots are in the CPU's cache, and cold
 * ones have been flushed from it. The first pass starts with empty caches, and includes opening the
 * binaries.
 */
enum pass { PASS_HOT, PASS_COLD, PASS_SINGLE_HOT, PASS_SINGLE_COLD, PASS_FIRST, PASS_KINDS };

/* Of the rounds' times for the whole corpus, in nanoseconds. */
struct quartiles {
	double low;
	double median;
	double high;
};

struct result {
	const struct unwinder *unwinder;
	void *state;
	/* The growth in private memory during the first pass. */
	uint64_t memory_bytes;
	uint64_t frames;
	/* Its stacks, compared with the first unwinder's: equal, a prefix of it, or neither. */
	uint64_t equal;
	uint64_t shorter;
	uint64_t different;
	struct quartiles times[PASS_KINDS];
};

/*
 * The caller sets each result's `unwinder`. Stacks that differ from the first unwinder's are listed
 * on `differences`, unless that is NULL.
 */
void measure(const struct corpus *corpus, struct result *results, size_t count, size_t rounds,
	     FILE *differences);
