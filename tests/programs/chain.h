/* outer, middle and leaf: the end of every known chain. It spins for `seconds` of CPU time. */
#pragma once

#include <time.h>

/* The write after each call keeps it from becoming a jump. */
#define FRAME __attribute__((noinline))

static volatile unsigned long sink;
static double seconds;

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

FRAME void leaf(unsigned long rounds)
{
	volatile unsigned long local = 0;

	while (rounds--)
		local = local * 3 + 1;
}

FRAME void middle(void)
{
	volatile char padding[100] = { 0 };

	for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
		leaf(1000000);
	sink += padding[7];
}

FRAME void outer(void)
{
	middle();
	sink++;
}
