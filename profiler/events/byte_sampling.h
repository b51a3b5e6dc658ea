/*
 * Chooses which allocations are sampled. The preloaded library and the BPF program share it.
 *
 * The bytes that a thread allocates are divided into windows of one interval, and one random byte
 * of each is a *hit*. So every byte has the same chance, no pattern of the program's can keep step
 * with the samples, and a site's total varies less than with independent draws. An allocation of a
 * whole interval or more is always recorded, at its true size, and is in no window.
 */
#pragma once

#include <linux/types.h>

/* A zeroed one is ready. */
struct byte_sampler {
	/* An allocation of fewer bytes than this only has to subtract them. */
	__u64 left;
	/* The bytes of the window that come after those. */
	__u64 rest;
	/* Whether the last byte of `left` is a hit. Otherwise it ends the window. */
	__u64 ends_in_hit;
};

/* An empty allocation counts as one byte, so that it too can be sampled as an object. */
static inline __u64 sampled_size(__u64 size)
{
	return size + !size;
}

/*
 * Returns how many hits an allocation that is smaller than the interval has. It touches at most two
 * windows, and begins at most one, whose hit `random` places.
 */
static inline __u32 byte_sampler_take(struct byte_sampler *sampler, __u64 size, __u64 interval,
				      __u32 random)
{
	__u32 hits = 0;

	for (int step = 0; step < 3 && size >= sampler->left; step++) {
		size -= sampler->left;
		if (sampler->ends_in_hit) {
			hits++;
			sampler->left = sampler->rest;
		} else {
			sampler->left = (random * interval >> 32) + 1;
			sampler->rest = interval - sampler->left;
		}
		sampler->ends_in_hit = !sampler->ends_in_hit;
	}
	sampler->left -= size;
	return hits;
}
