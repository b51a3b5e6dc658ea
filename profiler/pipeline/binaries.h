/* The files behind mappings: each is opened once, and only if it is the very file that was mapped.
 */
#pragma once

#include "profiler/files.h"
#include "profiler/source/event.h"
#include "unwind/unspool.h"
#include <time.h>

#define NOT_IN_PROFILE UINT32_MAX

struct binary {
	/* As the process knew it. */
	char *path;
	/* In hexadecimal, or NULL. */
	char *build_id;
	/* NULL for generated code, and for a file that has a `problem`. */
	struct unspool_image *image;
	const char *problem;
	/* Why perf's copy is used in place of the file, or NULL. */
	const char *stand_in;
	/* The root directory that `path` counts from. */
	int root;
	bool is_generated;
	const struct binaries *owner;
	/* When a process was last known to have it mapped. 0 for one that is always kept. */
	uint64_t used_at;

	/* For whoever turns frames into a profile. */
	uint32_t profile_id;
	GHashTable *locations;
};

struct binaries {
	/* The processes run on this machine, now. */
	bool is_live;
	/* Of a perf.data, or 0. */
	time_t recorded_at;
	/* NULL, or a list that ends in NULL. */
	char **debug_directories;
	GHashTable *by_key;
	GPtrArray *all;
};

struct binaries *binaries_new(bool is_live, char **debug_directories);
void binaries_free(struct binaries *binaries);
/* Never NULL. It lives as long as `binaries`. In an archive, the offset becomes the member's. */
struct binary *binaries_open(struct binaries *binaries, struct event *mapping);
/* A binary that is only a name, such as the kernel. */
struct binary *binaries_placeholder(struct binaries *binaries, const char *path);

/* One whose ELF header is at `address` in the target's memory. NULL if there is none. */
struct binary *binaries_from_memory(struct binaries *binaries, const char *path, uint64_t address,
				    unspool_read_function *read, void *context);
/* Frees those that have not been used since `time`, after telling `forget` of each. */
void binaries_sweep(struct binaries *binaries, uint64_t time,
		    void (*forget)(void *context, const struct binary *binary), void *context);
/* What follows goes to another profile. */
void binaries_forget_locations(struct binaries *binaries);
/* Says which of those that were sampled could not be used. */
void binaries_report(const struct binaries *binaries);

/* Free it with g_free. NULL if `size` is 0. */
char *hexadecimal(const uint8_t *bytes, size_t size);
