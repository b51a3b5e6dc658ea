/* Calls `outer` through code that comes from odd places: moving_code MODE SECONDS [ARGUMENT...]. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "chain.h"

#define PAGE 4096

typedef void plugin(void (*callback)(void));

static void *page_of(void *address)
{
	return (char *)address - (uintptr_t)address % PAGE;
}

static plugin *load(const char *path, const char *name, void **library_ret)
{
	*library_ret = dlopen(path, RTLD_NOW);
	if (!*library_ret)
		abort();
	return (plugin *)dlsym(*library_ret, name);
}

static int copy_to_memfd(const char *path)
{
	int fd = memfd_create("plugin", 0);

	sendfile(fd, open(path, O_RDONLY), NULL, 1 << 20);
	return fd;
}

/* As programs do that want their code in huge pages. */
static void copy_to_anonymous(void *page)
{
	char bytes[PAGE];

	memcpy(bytes, page, PAGE);
	page = mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		    0);
	mprotect(memcpy(page, bytes, PAGE), PAGE, PROT_READ | PROT_EXEC);
}

/* Fills the tracking ring while the profiler is stopped. */
static void flood(void)
{
	for (int i = 0; i < 40000; i++)
		munmap(mmap(NULL, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
}

static void wait_for_file(const char *path)
{
	while (access(path, F_OK) != 0)
		usleep(10000);
}

static plugin *prepare(char **argv, void **library_ret)
{
	const char *mode = argv[1];
	plugin *function;
	char path[64] = "./first.so";

	if (strcmp(mode, "archive") == 0) {
		/* The offset of the function in the archive. */
		long offset = strtol(argv[3], NULL, 0);
		char *page = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE,
				  open("bundle.zip", O_RDONLY), offset - offset % PAGE);

		return (plugin *)(page + offset % PAGE);
	}
	if (strcmp(mode, "memfd") == 0)
		snprintf(path, sizeof(path), "/proc/self/fd/%d", copy_to_memfd("first.so"));
	function = load(path, "first", library_ret);
	if (strcmp(mode, "huge") == 0)
		copy_to_anonymous(page_of(function));
	return function;
}

int main(int argc, char **argv)
{
	void *library = NULL;
	plugin *function = argc > 2 ? prepare(argv, &library) : NULL, *before = function;

	if (!function)
		return 2;
	seconds = strtod(argv[2], NULL);
	printf("ready %d\n", getpid());
	fflush(stdout);
	if (strcmp(argv[1], "flood") == 0) {
		wait_for_file("stopped");
		flood();
	} else {
		function(outer);
	}
	if (library && (strcmp(argv[1], "reload") == 0 || strcmp(argv[1], "flood") == 0)) {
		dlclose(library);
		function = load("./second.so", "second", &library);
		if (page_of(function) != page_of(before))
			abort();
		close(creat("reloaded", 0666));
		if (argv[1][0] == 'f')
			wait_for_file("resumed");
		function(outer);
	}
	return 0;
}
