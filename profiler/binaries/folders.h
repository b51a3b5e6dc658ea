/*
 * The folders of --binaries and --debug-dir, for a recording that was made earlier or elsewhere. A
 * file in them is found by its build id, whatever its name and depth.
 */
#pragma once

#include <stdbool.h>

struct folders;

/* `directories` ends in NULL, and must outlive the result. They are read when first needed. */
struct folders *folders_new(char **directories);
void folders_free(struct folders *folders);

/* Each is NULL, or lasts as long as the folders. */
struct found_files {
	/* A file that has the code. */
	const char *binary;
	/* The one that has the most of DWARF and symbols. */
	const char *debug;
};

/*
 * `path` is the binary's in the recording. If nothing is found, it says which file of a like name
 * has another build id, once. Without a build id, it gives only a binary of that name, unchecked.
 */
struct found_files folders_find(struct folders *folders, const char *path, const char *build_id);
/* Whether folders_find has refused a file for that binary. */
bool folders_have_refused(const struct folders *folders, const char *path);
