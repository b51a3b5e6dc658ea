/* Counts a thread's allocations, and reports the sampled ones and their frees. */
#pragma once

#include "profiler/events/byte_sampling.h"
#include "profiler/preload/process.h"

extern HIDDEN THREAD_LOCAL struct byte_sampler byte_sampler;

/* Counts an allocation, unless it may have to be sampled. It is false at a thread's first. */
static inline bool is_unsampled(size_t size)
{
	if (__builtin_expect(sampled_size(size) >= byte_sampler.left, false))
		return false;
	byte_sampler.left -= sampled_size(size);
	return true;
}

/* Counts any other allocation, once it has been made or has failed. Returns the block. */
void *count_allocation(void *block, size_t size);
/* For a block that sampled_remove has found. `time` is from before it was freed. */
void report_free(const void *block, uint64_t time);
