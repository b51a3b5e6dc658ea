/* Stacks that perf's snapshots cannot hold: depths MODE SECONDS. */
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "chain.h"

#define FIBER_STACK (4 << 20)

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		outer();
	sink++;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void heavy(int depth)
{
	volatile char padding[1024];

	padding[0] = padding[1023] = 1;
	if (depth > 1)
		heavy(depth - 1);
	else
		outer();
	sink += padding[0];
}

FRAME void untouched(void)
{
	volatile char padding[200 << 10];

	padding[0] = 1;
	outer();
	sink += padding[0];
}

FRAME void handler(int number)
{
	outer();
	sink += number;
}

FRAME void on_other_stack(void)
{
	stack_t stack = { .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };

	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	kill(getpid(), SIGUSR1);
	sink++;
}

FRAME void leaf_a(void)
{
	leaf(3000000);
	sink += 2;
}

FRAME void leaf_b(void)
{
	leaf(3000000);
	sink += 3;
}

/* The second path then gives no whole stack to learn from. */
static bool is_b_hidden;

/* It works on the way down too, so that shallow stacks are seen. */
/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void shared(int depth, void (*end)(void))
{
	volatile char padding[4096];

	for (int i = 0; i < 4096; i += 512)
		padding[i] = 1;
	if (depth % 4 == 0 && !(is_b_hidden && end == leaf_b))
		leaf(300000);
	if (depth > 1)
		shared(depth - 1, end);
	else
		end();
	sink += padding[0];
}

/* Two paths with frames of one size, which differ only at their ends. */
FRAME void path_a(void)
{
	shared(30, leaf_a);
	sink += 4;
}

FRAME void path_b(void)
{
	shared(30, leaf_b);
	sink += 5;
}

FRAME void in_fiber(void)
{
	heavy(20);
	sink++;
}

static void run_fiber(void)
{
	static ucontext_t fiber, home;
	char *heap = memset(malloc(2 * FIBER_STACK), 1, 2 * FIBER_STACK);

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = heap, .ss_size = FIBER_STACK };
	fiber.uc_link = &home;
	makecontext(&fiber, in_fiber, 0);
	swapcontext(&home, &fiber);
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];

	seconds = argc > 2 ? strtod(argv[2], NULL) : 0.3;
	if (strcmp(mode, "frames") == 0)
		recurse(5000);
	if (strcmp(mode, "heavy") == 0)
		heavy(300);
	if (strcmp(mode, "untouched") == 0)
		untouched();
	if (strcmp(mode, "altstack") == 0)
		on_other_stack();
	if (strcmp(mode, "fiber") == 0)
		run_fiber();
	is_b_hidden = strcmp(mode, "hidden-paths") == 0;
	for (unsigned round = 0; strstr(mode, "path") && cpu_seconds() < seconds; round++) {
		if (strcmp(mode, "late-paths") == 0 ? cpu_seconds() > seconds / 2
						    : strstr(mode, "paths") && round % 2)
			path_b();
		else
			path_a();
	}
	return 0;
}
