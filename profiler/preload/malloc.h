/* What the functions that this library interposes have in common. */
#pragma once

#include "profiler/preload/sampled.h"
#include "profiler/preload/samples.h"

#define EXPORTED __attribute__((visibility("default")))

/* A free is reported before it is made, while no other thread can be given the address. */
static inline void before_free(const void *block)
{
	if (__builtin_expect(may_be_sampled(block), false) && sampled_remove(block))
		report_free(block, now_ns());
}

/* Returns the time if the block that is about to be resized is a sampled one, or else 0. */
static inline uint64_t before_resize(const void *block)
{
	return may_be_sampled(block) && sampled_remove(block) ? now_ns() : 0;
}

/* A resize is a free and an allocation, unless it has failed. Returns `new`. */
void *after_resize(const void *old, uint64_t freed_at, void *new, size_t size);
/* The next definition of a function that may have none. */
void *find_optional(const char *name);
