/* Three functions that take a known CPU time: stages PARSE_MS CHECK_MS STORE_MS. */
#include <stdlib.h>
#include <time.h>

volatile unsigned long sink;

static double cpu_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static inline unsigned long mix(unsigned long x)
{
	return x * 31 + (x >> 7);
}

/* The test finds the hot line by its comment. */
#define STAGE(ms, x)                                                   \
	for (double end = cpu_ms() + (ms); cpu_ms() < end; sink = (x)) \
		for (int i = 0; i < 20000; i++)                        \
	((x) = mix(x) % 1000003)

__attribute__((noinline)) void parse(double ms)
{
	unsigned long x = sink;

	STAGE(ms, x); /* the hot line */
	sink = x + 1;
}

__attribute__((noinline)) void check(double ms)
{
	unsigned long x = sink;

	STAGE(ms, x);
	sink = x + 2;
}

__attribute__((noinline)) void store(double ms)
{
	unsigned long x = sink;

	STAGE(ms, x);
	sink = x + 3;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	parse(strtod(argv[1], NULL));
	check(strtod(argv[2], NULL));
	store(strtod(argv[3], NULL));
	return 0;
}
