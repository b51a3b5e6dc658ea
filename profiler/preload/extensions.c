/*
 * Interposes jemalloc's own functions, and C23's sized frees. A program may call one only because
 * it finds it defined, so each also works where no allocator has it.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "profiler/preload/malloc.h"

/* jemalloc's flags. */
#define LOG_ALIGNMENT 0x3f
#define ZEROED 0x40

void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

static struct {
	bool are_found;
	typeof(mallocx) *mallocx;
	typeof(rallocx) *rallocx;
	typeof(dallocx) *dallocx;
	typeof(sdallocx) *sdallocx;
} next;

__attribute__((constructor)) static void find_extensions(void)
{
	if (next.are_found)
		return;
	next.sdallocx = find_optional("sdallocx");
	if (next.sdallocx) {
		next.mallocx = find_optional("mallocx");
		next.rallocx = find_optional("rallocx");
		next.dallocx = find_optional("dallocx");
	}
	next.are_found = true;
}

EXPORTED void *mallocx(size_t size, int flags)
{
	void *block;

	find_extensions();
	if (next.mallocx)
		return after_resize(NULL, 0, next.mallocx(size, flags), size);
	block = memalign((size_t)1 << (flags & LOG_ALIGNMENT), size);
	return block && (flags & ZEROED) ? memset(block, 0, size) : block;
}

EXPORTED void *rallocx(void *block, size_t size, int flags)
{
	uint64_t freed_at;
	size_t old_size;
	void *moved;

	find_extensions();
	if (next.rallocx) {
		freed_at = before_resize(block);
		return after_resize(block, freed_at, next.rallocx(block, size, flags), size);
	}
	moved = mallocx(size, flags);
	if (moved) {
		old_size = malloc_usable_size(block);
		memcpy(moved, block, size < old_size ? size : old_size);
		free(block);
	}
	return moved;
}

EXPORTED void dallocx(void *block, int flags)
{
	find_extensions();
	before_free(block);
	if (next.dallocx)
		next.dallocx(block, flags);
	else
		free(block);
}

EXPORTED void sdallocx(void *block, size_t size, int flags)
{
	find_extensions();
	before_free(block);
	if (next.sdallocx)
		next.sdallocx(block, size, flags);
	else
		free(block);
}

EXPORTED void free_sized(void *block, size_t size __attribute__((unused)))
{
	free(block);
}

EXPORTED void free_aligned_sized(void *block, size_t alignment __attribute__((unused)),
				 size_t size __attribute__((unused)))
{
	free(block);
}
