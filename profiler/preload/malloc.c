/*
 * Interposes the malloc family. Each function passes the call on to the next definition, which is
 * glibc's or another allocator's. Unless it may be sampled, that is a tail call.
 */
#include "profiler/preload/malloc.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define EARLY_HEAP_SIZE 8192
#define EARLY_ALIGNMENT 16

static void free_before_start(void *block);

/* Until they are found, no thread has bytes left to allocate unsampled. */
static struct {
	void (*free)(void *block);
	void *(*malloc)(size_t size);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *block, size_t size);
	void *(*aligned_alloc)(size_t alignment, size_t size);
	void *(*memalign)(size_t alignment, size_t size);
	int (*posix_memalign)(void **ret, size_t alignment, size_t size);
	void *(*valloc)(size_t size);
	void *(*pvalloc)(size_t size);
} next = { free_before_start };

/* Serves dlsym, which can allocate while it looks for malloc. Its blocks are never reused. */
static _Alignas(EARLY_ALIGNMENT) char early_heap[EARLY_HEAP_SIZE];

static void *allocate_early(size_t size)
{
	static size_t used;
	char *block = early_heap + used;

	if (size >= EARLY_HEAP_SIZE - used)
		return NULL;
	used += (size + EARLY_ALIGNMENT) & ~(size_t)(EARLY_ALIGNMENT - 1);
	return block;
}

static bool is_early(const void *block)
{
	return (uintptr_t)block - (uintptr_t)early_heap < EARLY_HEAP_SIZE;
}

/* The first call comes before there is a second thread, as starting one allocates. */
static void find_allocator(void)
{
	static bool has_begun;

	if (has_begun)
		return;
	has_begun = true;
	next.free = dlsym(RTLD_NEXT, "free");
	next.realloc = dlsym(RTLD_NEXT, "realloc");
	next.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
	next.memalign = dlsym(RTLD_NEXT, "memalign");
	next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
	next.valloc = dlsym(RTLD_NEXT, "valloc");
	next.pvalloc = dlsym(RTLD_NEXT, "pvalloc");
	next.calloc = dlsym(RTLD_NEXT, "calloc");
	next.malloc = dlsym(RTLD_NEXT, "malloc");
}

void *find_optional(const char *name)
{
	uint64_t left = byte_sampler.left;
	void *function;

	find_allocator();
	/* What this allocates is not the program's. */
	byte_sampler.left = next.malloc ? UINT64_MAX : 0;
	function = dlsym(RTLD_NEXT, name);
	/* The program must not find an error that is not its own. */
	if (!function)
		dlerror();
	byte_sampler.left = left;
	return function;
}

static void free_before_start(void *block)
{
	find_allocator();
	if (next.free != free_before_start)
		next.free(block);
}

static __attribute__((noinline)) void *counted_malloc(size_t size)
{
	find_allocator();
	return next.malloc ? count_allocation(next.malloc(size), size) : allocate_early(size);
}

EXPORTED void *malloc(size_t size)
{
	return is_unsampled(size) ? next.malloc(size) : counted_malloc(size);
}

static __attribute__((noinline)) void free_with_care(void *block)
{
	before_free(block);
	if (!is_early(block))
		next.free(block);
}

EXPORTED void free(void *block)
{
	if (__builtin_expect(may_be_sampled(block) || is_early(block), false))
		free_with_care(block);
	else
		next.free(block);
}

EXPORTED void *calloc(size_t count, size_t size)
{
	uintptr_t caller = (uintptr_t)__builtin_return_address(0);
	/* The loader allocates whenever it maps a library. A thread's table of TLS has pairs. */
	bool is_loading =
		caller - process.loader_start < process.loader_size && size != 2 * sizeof(void *);
	size_t total = count * size;
	void *block;

	if (!is_loading && is_unsampled(total))
		return next.calloc(count, size);
	find_allocator();
	block = next.malloc ? count_allocation(next.calloc(count, size), total)
			    : allocate_early(total);
	if (is_loading)
		process.has_new_mappings = true;
	return block;
}

void *after_resize(const void *old, uint64_t freed_at, void *new, size_t size)
{
	if (freed_at && (new || !size))
		report_free(old, freed_at);
	else if (freed_at)
		sampled_add(old);
	return !new || is_unsampled(size) ? new : count_allocation(new, size);
}

EXPORTED void *realloc(void *block, size_t size)
{
	size_t early_size = (size_t)(early_heap + EARLY_HEAP_SIZE - (char *)block);
	uint64_t freed_at;
	void *moved;

	find_allocator();
	if (is_early(block) || !next.malloc) {
		moved = counted_malloc(size);
		return moved && block ? memcpy(moved, block, size < early_size ? size : early_size)
				      : moved;
	}
	freed_at = before_resize(block);
	return after_resize(block, freed_at, next.realloc(block, size), size);
}

static void *counted(void *block, size_t size)
{
	return after_resize(NULL, 0, block, size);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
	find_allocator();
	return counted(next.aligned_alloc(alignment, size), size);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
	find_allocator();
	return counted(next.memalign(alignment, size), size);
}

EXPORTED int posix_memalign(void **ret, size_t alignment, size_t size)
{
	int error;

	find_allocator();
	error = next.posix_memalign(ret, alignment, size);
	if (!error)
		counted(*ret, size);
	return error;
}

EXPORTED void *valloc(size_t size)
{
	find_allocator();
	return counted(next.valloc(size), size);
}

EXPORTED void *pvalloc(size_t size)
{
	find_allocator();
	return counted(next.pvalloc(size), size);
}
