/* The memory of a process that runs a virtual machine, or of its core. */
#pragma once

#include "profiler/runtimes/chain_memory.h"
#include "profiler/runtimes/elf_file.h"

struct remote {
	/* A thread of the process, or 0 for a core. */
	int tid;
	struct memory_reader core;
	/* A core lacks the constants of the machine's binary. This is that file, or -1. */
	int fd;
	const struct elf_segments *segments;
	uint64_t bias;
	/* Why the process cannot be read at all: ESRCH or EPERM. Otherwise 0. */
	int refusal;
	/* When the machine was loaded, or 0 if the process is older than the profiler. */
	uint64_t started_at;
	/* For facts.h: the least time from an object's first reading to its replacement, and when.
	 */
	uint64_t shortest_life;
	uint64_t reused_at;
	/* For facts.h: the machine's count of unloaded classes, and when it was last seen to rise.
	 */
	struct {
		uint64_t address;
		uint64_t count;
		uint64_t rose_at;
	} unloads;
};

/* Returns how many of the leading bytes it read. */
size_t remote_read_some(struct remote *remote, uint64_t address, void *buffer, size_t size);
bool remote_read(struct remote *remote, uint64_t address, void *buffer, size_t size);
/* An unsigned number of up to 8 bytes, or 0 if it cannot be read. */
uint64_t remote_number(struct remote *remote, uint64_t address, size_t size);
/* Free it with g_free. NULL if it cannot be read, or is longer than `limit`. */
void *remote_copy(struct remote *remote, uint64_t address, size_t size, size_t limit);
/* A C string, cut to fit. Empty if it cannot be read. Returns `buffer`. */
char *remote_string(struct remote *remote, uint64_t address, char *buffer, size_t size);
/* Whether the x86-64 code before `pc` ends in a call. */
bool remote_follows_call(struct remote *remote, uint64_t pc);

static inline uint64_t remote_word(struct remote *remote, uint64_t address)
{
	return remote_number(remote, address, sizeof(uint64_t));
}

/* The unsigned number of up to 8 bytes in a copy. */
static inline uint64_t number_at(const void *copy, size_t offset, size_t size)
{
	uint64_t number = 0;

	memcpy(&number, (const char *)copy + offset, size);
	return number;
}
