/* Has COUNT of something, and then works in each for a moment: many KIND COUNT [LIBRARY_PREFIX]. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "chain.h"

#define PAGE 4096

/* sub $8, %rsp; call *%rdi; add $8, %rsp; ret */
static const unsigned char relay[] = { 0x48, 0x83, 0xec, 8, 0xff, 0xd7, 0x48, 0x83, 0xc4, 8, 0xc3 };

FRAME void moment(void)
{
	leaf(300000);
	sink++;
}

/* In a scattered order. Neighbours differ in their rights, so that the kernel cannot join them. */
static void *map_code(long count)
{
	char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	memcpy(pages, relay, sizeof(relay));
	for (long i = 0; i < count; i++) {
		long page = i * 7919 % count;

		mprotect(pages + page * PAGE, PAGE,
			 PROT_READ | PROT_EXEC | (page % 2 ? PROT_WRITE : 0));
	}
	return pages;
}

static void write_perf_map(const char *path, const char *code, long count)
{
	FILE *map = fopen(path, "w");

	for (long i = count; map && i-- > 0;)
		fprintf(map, "%lx 40 function_%ld\n", (unsigned long)code + 64 * i, i);
	if (map)
		fclose(map);
}

FRAME void run_libraries(const char *prefix, long count)
{
	for (long i = 0; i < count; i++) {
		char path[4096];
		void (*function)(void (*)(void));

		snprintf(path, sizeof(path), "%s%ld.so", prefix, i);
		function = dlsym(dlopen(path, RTLD_NOW), "first");
		for (double end = cpu_seconds() + 0.002; cpu_seconds() < end;)
			function(moment);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void descend(long depth)
{
	if (depth > 1)
		descend(depth - 1);
	while (depth == 1 && cpu_seconds() < 1)
		moment();
	sink++;
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	int is_map = strcmp(argv[1], "map-lines") == 0;
	char path[64];
	void *code;

	if (strcmp(argv[1], "libraries") == 0) {
		run_libraries(argv[3], count);
		return 0;
	}
	if (strcmp(argv[1], "frames") == 0) {
		descend(count);
		return 0;
	}
	code = map_code(is_map ? 1 : count);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	if (is_map)
		write_perf_map(path, code, count);
	for (double end = cpu_seconds() + 0.5; cpu_seconds() < end;)
		((void (*)(void (*)(void)))code)(moment);
	usleep(500000);
	unlink(path);
	return 0;
}
