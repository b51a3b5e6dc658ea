/* One executable or library, or a stand-in for code that has no usable file. */
#pragma once

#include "profiler/base/files.h"
#include "profiler/events/event.h"
#include "unwind/unspool.h"

struct binary {
	/* As the process knew it. */
	char *path;
	/* In hexadecimal, or NULL. */
	char *build_id;
	/* NULL for generated code, and for a file that has a `problem`. */
	struct unspool_image *image;
	/* Why the file could not be used, or NULL. */
	const char *problem;
	/* Why perf's copy is used in place of the file, or NULL. */
	const char *why_copy;
	/* The root directory that `path` counts from. */
	int root;
	/* NULL, or a list that ends in NULL. */
	char **debug_directories;
	bool is_generated;
	/* Some stack has had a frame in it. */
	bool is_sampled;
	/* When a process was last known to have it mapped. 0 for one that is always kept. */
	uint64_t used_at;
};

/* It has no image yet. */
struct binary *binary_new(const char *path, char **debug_directories);
void binary_free(struct binary *binary);

/* Each sets the image and the build id, or else `problem` or `is_generated`. */

/* Takes `fd`. */
void binary_open_file(struct binary *binary, int fd);
/* From a target's memory, which has the ELF header at `address`. */
void binary_open_loaded(struct binary *binary, uint64_t address, unspool_read_function *read,
			void *context);

/* Whether its image has the build id of `identity`. */
bool binary_has_build_id(const struct binary *binary, const struct file_identity *identity);
