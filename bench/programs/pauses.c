/* Spins for two seconds, and prints the median length of its interruptions in microseconds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SHORTEST_PAUSE_NS 1000
#define MAX_PAUSES 1000000

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int compare(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

int main(void)
{
	static long pauses[MAX_PAUSES];
	size_t count = 0;

	for (long last = now(), end = last + 2000000000; last < end && count < MAX_PAUSES;) {
		long time = now();

		if (time - last > SHORTEST_PAUSE_NS)
			pauses[count++] = time - last;
		last = time;
	}
	qsort(pauses, count, sizeof(*pauses), compare);
	long median = pauses[count / 2];

	printf("%.1f\n", (double)median / 1000);
	return 0;
}
