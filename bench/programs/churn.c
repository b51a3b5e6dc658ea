/*
 * A loop of malloc and free over a heap of constant size: churn MILLIONS. It prints the nanoseconds
 * that a pair took, and its peak memory in MiB.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#define BLOCKS 1024

int main(int count, char **arguments)
{
	static void *volatile blocks[BLOCKS];
	size_t pairs = strtoul(arguments[count - 1], NULL, 10) * 1000000;
	struct timespec start, end;
	struct rusage usage;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (size_t i = 0; i < pairs; i++) {
		free(blocks[i % BLOCKS]);
		blocks[i % BLOCKS] = malloc(16 + i * 16 % 256);
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	getrusage(RUSAGE_SELF, &usage);
	printf("%.2f %ld\n",
	       ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
		       (double)pairs,
	       usage.ru_maxrss / 1024);
	return 0;
}
