/*
 * cold_image FILE: threads walk the same stacks through one image that nothing has read yet, while
 * another thread evicts its profiles. Exits with 0 if all get what a lone thread gets from an image
 * of its own, and if a new walker then needs no lock. Link with -Wl,--wrap=pthread_mutex_lock.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "unwind/unspool.h"

#define THREADS 4
#define FUNCTIONS 400
#define BASE 0x10000000
#define STACK 0x7000000
#define STACK_WORDS 8192
#define RBP 6
#define RSP 7

static uint64_t entries[FUNCTIONS];
static pthread_barrier_t start;
static atomic_bool is_done;
static atomic_ulong locks_taken;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	atomic_fetch_add_explicit(&locks_taken, 1, memory_order_relaxed);
	return __real_pthread_mutex_lock(mutex);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void require(bool condition, const char *complaint)
{
	if (!condition) {
		fprintf(stderr, "%s\n", complaint);
		exit(1);
	}
}

struct target {
	struct unspool_image *image;
	struct unspool_space *space;
};

static struct target open_target(const char *path)
{
	struct unspool_mapping mapping = { sizeof(mapping) };
	struct target target;

	require(!unspool_image_open_fd(open(path, O_RDONLY), NULL, &target.image), "no image");
	unspool_image_text(target.image, &mapping.start, &mapping.end, &mapping.offset);
	mapping.start += BASE;
	mapping.end += BASE;
	mapping.image = target.image;
	require(!unspool_space_create(unspool_image_arch(target.image), NULL, &target.space) &&
			!unspool_space_map(target.space, &mapping),
		"no space");
	return target;
}

/* Walks from the start of each function, over a stack of zeros. Returns a digest of the results. */
static uint64_t walk_all(const struct unspool_space *space, enum unspool_method method)
{
	static const uint64_t zeros[STACK_WORDS];
	struct unspool_walker_options options = { .size = sizeof(options), .method = method };
	struct unspool_range range = { STACK, sizeof(zeros), zeros };
	uint64_t registers[16] = { [RBP] = STACK, [RSP] = STACK }, digest = 0;
	struct unspool_walker *walker;

	require(!unspool_walker_create(&options, &walker), "no walker");
	for (size_t i = 0; i < FUNCTIONS; i++) {
		struct unspool_snapshot snapshot = { space,	BASE + entries[i],
						     registers, UINT16_MAX,
						     &range,	1 };
		struct unspool_stack stack;

		require(!unspool_walk(walker, &snapshot, 1, &stack), "no walk");
		digest = (digest * 31 + stack.frame_count) * 31 + stack.stop;
	}
	unspool_walker_destroy(walker);
	return digest;
}

static uint64_t walk_by_each_method(const struct unspool_space *space)
{
	return walk_all(space, UNSPOOL_METHOD_AUTO) * 31 + walk_all(space, UNSPOOL_METHOD_PROLOGUE);
}

static void *walk_in_thread(void *space)
{
	pthread_barrier_wait(&start);
	return (void *)(uintptr_t)walk_by_each_method(space);
}

static void *evict_until_done(void *image)
{
	pthread_barrier_wait(&start);
	while (!is_done) {
		unspool_image_evict(image);
		nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct unspool_function function = { .size = sizeof(function) };
	struct target alone = open_target(argv[argc - 1]), shared = open_target(argv[argc - 1]);
	pthread_t walkers[THREADS], evictor;
	uint64_t expected;

	for (size_t count = 0; count < FUNCTIONS;) {
		require(!unspool_image_next_function(alone.image, function.end, &function),
			"too few functions");
		if (function.name)
			entries[count++] = function.start;
	}
	expected = walk_by_each_method(alone.space);

	pthread_barrier_init(&start, NULL, THREADS + 1);
	pthread_create(&evictor, NULL, evict_until_done, shared.image);
	for (size_t i = 0; i < THREADS; i++)
		pthread_create(&walkers[i], NULL, walk_in_thread, shared.space);
	for (size_t i = 0; i < THREADS; i++) {
		void *digest;

		pthread_join(walkers[i], &digest);
		require((uintptr_t)digest == expected, "a thread got other stacks");
	}
	is_done = true;
	pthread_join(evictor, NULL);

	unspool_image_evict(shared.image);
	locks_taken = 0;
	walk_all(shared.space, UNSPOOL_METHOD_AUTO);
	require(locks_taken >= FUNCTIONS, "a cold walk took no locks, so they are not counted");
	locks_taken = 0;
	walk_all(shared.space, UNSPOOL_METHOD_AUTO);
	require(locks_taken == 0, "a warm walk took a lock");
	return 0;
}
