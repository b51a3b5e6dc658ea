/*
 * Spins under code in anonymous memory that has neither tables nor a frame pointer, and then
 * under other code at the same address: generated MODE SECONDS.
 *
 * The modes map, fork, data and hasty write a perf map, and dump a jitdump. none and far do
 * neither.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chain.h"

/* push %rbx; push %rbp; sub $40, %rsp; xor %ebp, %ebp; call *%rdi; add $40, %rsp; pop; pop; ret */
static unsigned char code[] = { 0x53, 0x55, 0x48, 0x83, 0xec, 0x28, 0x31, 0xed, 0xff,
				0xd7, 0x48, 0x83, 0xc4, 0x28, 0x5d, 0x5b, 0xc3 };
static int fd = -1;
static unsigned char in_data[4096] __attribute__((aligned(4096))) = { 1 };

static void open_dump(void)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0, (uint32_t)getpid() };
	char path[64];

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0666);
	if (write(fd, header, sizeof(header)) < 0 ||
	    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		abort();
}

static void add_to_dump(void *page, const char *name)
{
	struct {
		uint32_t kind, size;
		uint64_t time, ids, mapping, address, code_size, index;
		char name[32];
	} record = { 0, sizeof(record), 0, 0, (uintptr_t)page, (uintptr_t)page, sizeof(code) };
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	record.time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	record.ids = (uint64_t)getpid() << 32 | (uint64_t)getpid();
	record.index = record.time;
	record.size += sizeof(code);
	snprintf(record.name, sizeof(record.name), "%s", name);
	if (write(fd, &record, sizeof(record)) < 0 || write(fd, code, sizeof(code)) < 0)
		abort();
}

/* Puts `mov $END, %r11; jmp *%r11` before the code's end, and that end further on. */
static void move_end_away(unsigned char *page)
{
	enum { END_OFFSET = 10 };
	unsigned char jump[] = { 0x49, 0xbb, [10] = 0x41, 0xff, 0xe3 }, *end = page + 2048;

	memcpy(end, code + END_OFFSET, sizeof(code) - END_OFFSET);
	memcpy(jump + 2, &end, sizeof(end));
	memcpy(page + END_OFFSET, jump, sizeof(jump));
}

static void generate(const char *mode, void *page, int round)
{
	const char *name = round ? "JS:*second two.js:2" : "JS:~first one.js:1";

	code[5] = code[13] = round ? 0x68 : 0x28;
	memcpy(page, code, sizeof(code));
	if (strcmp(mode, "far") == 0)
		move_end_away(page);
	else if (strcmp(mode, "dump") == 0)
		add_to_dump(page, name);
	else if (fd >= 0)
		dprintf(fd, round ? "%#lx %#zx %s\r\n" : "\n%lx %zx %s\n", (unsigned long)page,
			sizeof(code), name);
}

FRAME void in_first(void)
{
	outer();
	sink += 2;
}

FRAME void in_second(void)
{
	outer();
	sink += 3;
}

static void *code_page(const char *mode)
{
	int everything = PROT_READ | PROT_WRITE | PROT_EXEC;

	if (strcmp(mode, "data") == 0)
		return mprotect(in_data, sizeof(in_data), everything) == 0 ? in_data : NULL;
	return mmap(NULL, 4096, everything, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];
	int is_hasty = strcmp(mode, "hasty") == 0, forks = strcmp(mode, "fork") == 0;
	void *page = code_page(mode);
	char path[64];

	seconds = strtod(argv[argc - 1], NULL);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	if (strcmp(mode, "dump") == 0)
		open_dump();
	else if (strcmp(mode, "none") != 0 && strcmp(mode, "far") != 0)
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
	for (int round = 0; round < (is_hasty ? 8 : 2); round++) {
		generate(mode, page, round % 2);
		if (forks && fork() > 0) {
			wait(NULL);
			continue;
		}
		((void (*)(void (*)(void)))page)(round % 2 ? in_second : in_first);
		/* Code is read a moment after it is sampled. */
		if (!is_hasty)
			usleep(1000000);
		if (forks)
			_exit(0);
	}
	if (is_hasty)
		usleep(500000);
	unlink(path);
	return 0;
}
