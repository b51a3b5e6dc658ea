/* One executable or library, or a stand-in for code that has no usable file. */
#pragma once

#include "profiler/base/files.h"
#include "profiler/events/event.h"
#include "unwind/unspool.h"

struct binary {
	/* The path in the process's own mount namespace. */
	char *path;
	/* In hexadecimal, or NULL. */
	char *build_id;
	/* NULL for JIT code, and for a file that has a `problem`. */
	struct unspool_image *image;
	/* Why the file could not be used, or NULL. */
	const char *problem;
	/* If perf's copy in ~/.debug is used, why the original was not. Otherwise NULL. */
	const char *why_copy;
	/* A descriptor of the root directory that `path` is relative to, or OUR_ROOT. */
	int root;
	/* NULL, or a list that ends in NULL. */
	char **debug_directories;
	/* NULL, or a debug file that is known to have its build id. */
	const char *debug_path;
	/* It was found by its name alone, as the recording has no build id. */
	bool is_unchecked;
	/* It is JIT code: anonymous memory, or a mapped file that is not ELF. */
	bool is_generated;
	/* If not 0, the image holds no descriptor, and finds its file again by `path` and this
	 * inode. */
	uint64_t reopened_inode;
	/* That failed once. */
	_Atomic bool was_lost;
	/* Set by runtimes_search: what it found in the file, or NULL. g_free frees each. */
	bool is_searched;
	struct binary_interpreter *interpreter;
	struct vm_build *vm;
	/* The runtime whose own binary it is, such as "python", or NULL. */
	const char *runtime;
	/* Some stack has had a frame in it. */
	bool is_sampled;
	/* When a process was last known to have it mapped. 0 for one that is always kept. */
	uint64_t used_at;
};

/* The result has no image until one of the binary_open functions is called. */
struct binary *binary_new(const char *path, char **debug_directories);
void binary_free(struct binary *binary);

/* Each sets the image and the build id, or else `problem` or `is_generated`. */

/* Takes `fd`. Set `reopened_inode` before. */
void binary_open_file(struct binary *binary, int fd);
/* From a target's memory, which has the ELF header at `address`. */
void binary_open_loaded(struct binary *binary, uint64_t address, unspool_read_function *read,
			void *context);

/* A new descriptor of its file, or -1. */
int binary_reopen(const struct binary *binary);
/* A descriptor of its separate debug file, or -1. `image` is its own, which may not be set yet. */
int binary_open_debug_file(const struct binary *binary, struct unspool_image *image);
/* Whether its image has the build id of `identity`. */
bool binary_has_build_id(const struct binary *binary, const struct file_identity *identity);
