/* Copies size-tagged structs across the ABI, where the caller's may be older or newer than ours. */
#pragma once

#include <string.h>

#include "unwind/base/vector.h"

/* Members that the caller lacks, or all of them if `theirs` is NULL, come out as zero. */
static inline void sized_read(void *ours, size_t our_size, const void *theirs)
{
	memset(ours, 0, our_size);
	if (theirs)
		memcpy(ours, theirs, MIN(our_size, *(const size_t *)theirs));
}

/* Fills in as much as the caller's struct has room for, and keeps its `size`. */
static inline void sized_write(void *theirs, const void *ours, size_t our_size)
{
	size_t their_size = *(size_t *)theirs;

	memcpy(theirs, ours, MIN(our_size, their_size));
	*(size_t *)theirs = their_size;
}
