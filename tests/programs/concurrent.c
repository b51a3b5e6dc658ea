/* Walks one space from several threads at once, under each caching policy. Exits with 0 if all
 * agree. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "unwind/unspool.h"

#define THREADS 4
#define ROUNDS 30
#define ROOM 64

static bool batch_agrees(const struct unspool_space *space, struct unspool_walker *walker,
			 size_t count)
{
	uint64_t registers[16] = { 0 };
	struct unspool_snapshot snapshot = { space, 0, registers, 3 << 6 };
	struct unspool_stack stack;
	ucontext_t context;

	getcontext(&context);
	snapshot.pc = (uint64_t)context.uc_mcontext.gregs[16];
	registers[6] = (uint64_t)context.uc_mcontext.gregs[10];
	registers[7] = (uint64_t)context.uc_mcontext.gregs[15];
	return unspool_walk(walker, &snapshot, 1, &stack) == UNSPOOL_OK &&
	       stack.stop == UNSPOOL_STOP_WHOLE && stack.frame_count == count + 1;
}

static void *walk_often(void *space)
{
	struct unspool_counters counters = { .size = sizeof(counters) };
	struct unspool_walker *walker;

	if (unspool_walker_create(NULL, &walker) != UNSPOOL_OK)
		abort();
	for (int round = 0; round < ROUNDS; round++) {
		enum unspool_stop stop;
		uint64_t frames[ROOM];
		size_t count = ROOM;

		if (unspool_backtrace(space, frames, &count, &stop) != UNSPOOL_OK ||
		    stop != UNSPOOL_STOP_WHOLE || !batch_agrees(space, walker, count))
			abort();
		unspool_space_counters(space, &counters);
	}
	unspool_walker_destroy(walker);
	return NULL;
}

int main(void)
{
	for (int policy = UNSPOOL_CACHING_GLOBAL; policy <= UNSPOOL_CACHING_NONE; policy++) {
		struct unspool_space_options options = { .size = sizeof(options),
							 .caching = policy,
							 .memory_budget = 200 };
		struct unspool_space *space;
		pthread_t threads[THREADS];

		if (unspool_space_create_self(&options, &space) != UNSPOOL_OK)
			return 1;
		for (int i = 0; i < THREADS; i++)
			pthread_create(&threads[i], NULL, walk_often, space);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
		unspool_space_destroy(space);
	}
	return 0;
}
