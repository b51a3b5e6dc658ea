/* The addresses of the sampled blocks that are in use. It is empty in the child of a fork. */
#pragma once

#include "profiler/preload/process.h"

struct sampled_set {
	/* For each bucket, how many addresses hash to it. An ordinary free looks only at this. */
	_Atomic uint8_t *counts;
	unsigned shift;
	_Atomic uintptr_t *slots;
};

extern HIDDEN struct sampled_set sampled;

static inline size_t sampled_bucket(const void *block)
{
	return (uintptr_t)block * UINT64_C(0x9e3779b97f4a7c15) >> sampled.shift;
}

static inline bool may_be_sampled(const void *block)
{
	return atomic_load_explicit(&sampled.counts[sampled_bucket(block)], memory_order_relaxed);
}

bool sampled_init(uint64_t interval);
/* False if there is no room for it. */
bool sampled_add(const void *block);
/* Returns whether it was there. */
bool sampled_remove(const void *block);

/* Zeroed memory, which a fork zeroes again. NULL on failure. */
void *map_unforked(size_t size);
