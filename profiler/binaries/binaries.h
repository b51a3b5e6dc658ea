/* From a mapping to its binary. Each is opened once, and only if it is the very file that was
 * mapped. */
#pragma once

#include <time.h>

#include "profiler/binaries/binary.h"

struct binaries {
	/* The processes run on this machine, now. */
	bool is_live;
	/* Of a perf.data, or 0. */
	time_t recorded_at;
	/* NULL, or a list that ends in NULL. */
	char **debug_directories;
	/* By build id, and by whatever else tells a binary without opening it. */
	GHashTable *by_key;
	GPtrArray *all;
};

struct binaries *binaries_new(bool is_live, char **debug_directories);
void binaries_free(struct binaries *binaries);
/* Never NULL. It lives until it is swept. In an archive, the mapping's offset becomes the member's.
 */
struct binary *binaries_open(struct binaries *binaries, struct event *mapping);
/* A binary that is only a name, such as the kernel. */
struct binary *binaries_placeholder(struct binaries *binaries, const char *path);
/* One whose ELF header is at `address` in the target's memory. NULL if there is none. */
struct binary *binaries_from_memory(struct binaries *binaries, const char *path, uint64_t address,
				    unspool_read_function *read, void *context);

/* Frees those that have not been used since `time`, after telling `forget` of each. */
void binaries_sweep(struct binaries *binaries, uint64_t time,
		    void (*forget)(void *context, const struct binary *binary), void *context);
/* Says which of those that were sampled could not be used. */
void binaries_report(const struct binaries *binaries);
