/*
 * Threads call malloc, dlopen and dlclose, and each takes its own stack in a handler at random
 * moments: signal_storm SIGNALS FIRST_PLUGIN SECOND_PLUGIN
 *
 * The truth is libgcc's unwinder in the same handler, and the frames that the thread began with.
 * The plugins take turns at one address, and differ in the size of their frame.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "unwind/unspool.h"

#define THREADS 3
#define ROOM 96

struct stack {
	uint64_t frames[ROOM];
	size_t count;
	enum unspool_stop stop;
};

void *__libc_malloc(size_t size);

static struct unspool_space *space;
static char **plugins;
static long wanted;
static atomic_long signals, whole, wrong, in_plugins, allocations, nested;
static _Thread_local struct stack base;
static _Thread_local timer_t timer;
static _Thread_local unsigned seed;
static _Thread_local volatile int walks_under_way, is_in_plugin;

void *malloc(size_t size)
{
	allocations += walks_under_way;
	return __libc_malloc(size);
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument)
{
	struct stack *stack = argument;
	int is_interrupted;
	uint64_t pc = _Unwind_GetIPInfo(context, &is_interrupted);

	if (pc && (is_interrupted || stack->count) && stack->count < ROOM)
		stack->frames[stack->count++] = pc - !is_interrupted;
	return _URC_NO_REASON;
}

/* libgcc stops at code without CFI, and does not tell a trampoline from a caller. */
static bool is_true(const uint64_t *frames, size_t count, enum unspool_stop stop,
		    const struct stack *truth)
{
	for (size_t i = 0; i < count && i < truth->count; i++) {
		if (frames[i] - truth->frames[i] > (i > 0))
			return false;
	}
	return stop != UNSPOOL_STOP_WHOLE || (count >= truth->count && count > base.count &&
					      memcmp(frames + count - base.count, base.frames,
						     base.count * sizeof(*frames)) == 0);
}

static void arm(void)
{
	timer_settime(timer, 0,
		      &(struct itimerspec){ .it_value.tv_nsec = 1000 + rand_r(&seed) % 24000 },
		      NULL);
}

static void on_signal(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		      void *context)
{
	struct stack truth = { 0 }, inner = { .count = ROOM }, outer = { .count = ROOM };
	int saved = errno;
	long number_so_far = ++signals;
	/* Now and then, the next signal is let into this walk. */
	bool is_early = !walks_under_way && number_so_far % 64 == 0;

	nested += walks_under_way;
	walks_under_way++;
	if (is_early)
		arm();
	errno = EDOM;
	unspool_backtrace_context(space, context, outer.frames, &outer.count, &outer.stop);
	unspool_backtrace(space, inner.frames, &inner.count, &inner.stop);
	wrong += errno != EDOM;
	walks_under_way--;
	_Unwind_Backtrace(note_frame, &truth);
	whole += outer.stop == UNSPOOL_STOP_WHOLE;
	in_plugins += is_in_plugin;
	/* The handler and the trampoline come first. */
	if (!is_true(outer.frames, outer.count, outer.stop, &truth) || inner.stop != outer.stop ||
	    inner.count != outer.count + 2 ||
	    memcmp(inner.frames + 2, outer.frames, outer.count * sizeof(uint64_t)) != 0)
		wrong++;
	errno = saved;
	if (!is_early && number_so_far < wanted)
		arm();
}

static void allocate(void)
{
	void *volatile blocks[16];

	for (int i = 0; i < 16; i++)
		blocks[i] = malloc((size_t)1 << rand_r(&seed) % 19);
	for (int i = 0; i < 16; i++)
		free(blocks[i]);
}

static __attribute__((noinline)) void work(bool loads_plugins)
{
	arm();
	for (unsigned round = 0; signals < wanted; round++) {
		void *plugin = dlopen(loads_plugins ? plugins[round % 2] : "libm.so.6", RTLD_LAZY);

		if (loads_plugins) {
			void (*call)(void (*)(void)) = dlsym(plugin, "first");

			is_in_plugin = true;
			call(allocate);
			is_in_plugin = false;
		}
		allocate();
		dlclose(plugin);
	}
	timer_delete(timer);
}

static void *run(void *index)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF };

	seed = (unsigned)(uintptr_t)index;
	base.count = ROOM;
	unspool_backtrace(space, base.frames, &base.count, &base.stop);
	memmove(base.frames, base.frames + 1, --base.count * sizeof(uint64_t));
	event._sigev_un._tid = gettid();
	timer_create(CLOCK_MONOTONIC, &event, &timer);
	work(index == NULL);
	return base.stop == UNSPOOL_STOP_WHOLE ? NULL : &base;
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER };
	pthread_t threads[THREADS];

	if (argc != 4 || unspool_space_create_self(NULL, &space))
		return 2;
	wanted = strtol(argv[1], NULL, 10);
	plugins = argv + 2;
	_Unwind_Backtrace(note_frame, &(struct stack){ 0 });
	sigaction(SIGPROF, &action, NULL);
	for (uintptr_t i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, run, (void *)i);
	for (int i = 0; i < THREADS; i++) {
		void *failure;

		pthread_join(threads[i], &failure);
		wrong += failure != NULL;
	}
	printf("{\"signals\": %ld, \"whole\": %ld, \"wrong\": %ld, \"in_plugins\": %ld, "
	       "\"allocations\": %ld, \"nested\": %ld}\n",
	       signals, whole, wrong, in_plugins, allocations, nested);
	return 0;
}
