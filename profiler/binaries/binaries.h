/*
 * Finds the binary behind a mapping. Each is opened once, and is used only if its build id or inode
 * shows that it is the file that was mapped.
 */
#pragma once

#include <time.h>

#include "profiler/binaries/binary.h"
#include "profiler/binaries/folders.h"

struct binaries {
	/* The processes run on this machine, now. */
	bool is_live;
	/* When the perf.data file was written, or 0. */
	time_t recorded_at;
	/* NULL, or a list that ends in NULL. */
	char **debug_directories;
	/* NULL, or where else to look for the files of a perf.data. */
	struct folders *folders;
	/*
	 * The keys are a build id in hexadecimal, "file ..." (inode and ctime), "loaded ..." and
	 * "memory ..." (read from a target's memory), "name PATH" (a placeholder) and "vdso".
	 * Several may lead to one binary.
	 */
	GHashTable *by_key;
	/* Owns the binaries. */
	GPtrArray *all;
	/* How many of them may hold their files open. */
	size_t most_open;
};

struct binaries *binaries_new(bool is_live, char **debug_directories);
void binaries_free(struct binaries *binaries);
/*
 * Never NULL: a file that cannot be used gives a placeholder with a `problem`. The binary lives
 * until binaries_sweep frees it. For a library inside an archive, the mapping's offset is made
 * relative to that library.
 */
struct binary *binaries_open(struct binaries *binaries, struct event *mapping);
/* A binary that is only a name, such as the kernel. */
struct binary *binaries_placeholder(struct binaries *binaries, const char *path);
/* Reads a binary from the target's memory, with its ELF header at `address`. NULL on failure. */
struct binary *binaries_from_memory(struct binaries *binaries, const char *path, uint64_t address,
				    unspool_read_function *read, void *context);

/* A descriptor of a copy of our own vDSO, or -1. */
int copy_own_vdso(void);

/* Frees the binaries that have not been used since `time`, after calling `forget` for each. */
void binaries_sweep(struct binaries *binaries, uint64_t time,
		    void (*forget)(void *context, const struct binary *binary), void *context);
/* Warns of each binary that was sampled but could not be used. */
void binaries_report(const struct binaries *binaries);
