/* Races unspool_backtrace against unw_backtrace, warm, at some depths: backtraces DEPTH... */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "unwind/unspool.h"

#define ROOM 256
#define WALKS 1000
#define ROUNDS 400

static struct unspool_space *space;
static double best[2];
static size_t found[2];
static int is_peer;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static __attribute__((noinline)) void measure(void)
{
	uint64_t frames[ROOM];
	enum unspool_stop stop;
	double start = now(), each;

	for (int i = 0; i < WALKS; i++) {
		found[is_peer] = is_peer ? (size_t)unw_backtrace((void **)frames, ROOM) : ROOM;
		if (!is_peer)
			unspool_backtrace(space, frames, &found[0], &stop);
	}
	each = (now() - start) / WALKS;
	if (!best[is_peer] || each < best[is_peer])
		best[is_peer] = each;
}

/* Four functions with frames of different sizes call each other in an irregular order. */
static void (*const levels[4])(int depth);

#define LEVEL(name, size)                                             \
	static __attribute__((noinline)) void name(int depth)         \
	{                                                             \
		volatile char padding[size];                          \
                                                                      \
		if (depth > 0)                                        \
			levels[depth * 0x9e3779b9U >> 30](depth - 1); \
		else                                                  \
			measure();                                    \
		padding[0] = 0;                                       \
	}
LEVEL(tiny, 8)
LEVEL(small, 40)
LEVEL(medium, 120)
LEVEL(large, 400)
static void (*const levels[4])(int depth) = { tiny, small, medium, large };

int main(int argc, char **argv)
{
	double start = now();

	if (unspool_space_create_self(NULL, &space))
		return 1;
	printf("set-up %.1f ms\n", (now() - start) / 1e6);
	for (int i = 1; i < argc; i++) {
		best[0] = best[1] = 0;
		for (int round = 0; round < ROUNDS; round++) {
			is_peer = round % 2;
			/* Besides the levels: measure, main, and the three frames that lead to
			 * main. */
			tiny((int)strtol(argv[i], NULL, 10) - 6);
		}
		printf("%zu frames in %.0f ns, unw_backtrace %zu in %.0f ns: %.2f of its time\n",
		       found[0], best[0], found[1], best[1], best[0] / best[1]);
	}
	return 0;
}
