/* Spends its time in `leaf`, under callers that are known by construction: chains MODE SECONDS. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "chain.h"

FRAME void handler(int number)
{
	outer();
	sink += number;
}

FRAME void *worker(void *name)
{
	prctl(PR_SET_NAME, name);
	outer();
	return name;
}

FRAME void in_child(void)
{
	outer();
	_exit(0);
}

FRAME void in_fiber(void)
{
	outer();
	sink++;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		outer();
	sink++;
}

#define SHARE(name, tenths)                 \
	FRAME void name(unsigned long unit) \
	{                                   \
		leaf(unit *(tenths));       \
		sink += (tenths);           \
	}
SHARE(ten_percent, 1)
SHARE(twenty_percent, 2)
SHARE(seventy_percent, 7)

FRAME void shares(void)
{
	/* Rounds of uneven length, so that they cannot fall in step with the sampling. */
	for (unsigned long round = 0; cpu_seconds() < seconds; round++) {
		unsigned long unit = 300000 + round * 7919 % 200000;

		ten_percent(unit);
		twenty_percent(unit);
		seventy_percent(unit);
	}
}

FRAME void read_clock(void)
{
	struct timespec now;

	while (cpu_seconds() < seconds) {
		for (int i = 0; i < 100000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	}
}

static void run_threads(void)
{
	pthread_t threads[2];

	pthread_create(&threads[0], NULL, worker, "first");
	pthread_create(&threads[1], NULL, worker, "second");
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
}

static void run_fiber(void)
{
#ifdef __GLIBC__
	static char stack[1 << 16];
	static ucontext_t fiber, home;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	fiber.uc_link = &home;
	makecontext(&fiber, in_fiber, 0);
	swapcontext(&home, &fiber);
#endif
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	seconds = argc > 2 ? strtod(argv[2], NULL) : 0.3;
	signal(SIGUSR1, handler);
	if (strcmp(mode, "signal") == 0)
		kill(getpid(), SIGUSR1);
	else if (strcmp(mode, "threads") == 0)
		run_threads();
	else if (strcmp(mode, "fork") == 0 && fork() == 0)
		in_child();
	else if (strcmp(mode, "fiber") == 0)
		run_fiber();
	else if (strcmp(mode, "deep") == 0)
		recurse(1500);
	else if (strcmp(mode, "shares") == 0)
		shares();
	else if (strcmp(mode, "clock") == 0)
		read_clock();
	else if (strcmp(mode, "plain") == 0)
		outer();
	wait(NULL);
	return 0;
}
