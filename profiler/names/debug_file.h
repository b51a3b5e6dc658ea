/* Finds the separate file that holds a binary's debug information. */
#pragma once

#include "unwind/unspool.h"

/*
 * Looks by build id, then by debug link, in `directories` (NULL, or ending in NULL) and in the
 * system's. A file counts only if it matches. Returns a descriptor, or -1.
 */
int debug_file_open(struct unspool_image *image, const char *path, char **directories);
/* By build id alone. */
int debug_file_open_by_id(const uint8_t *id, size_t size, char **directories);
/* Takes `fd`, which may be -1. Returns it if its file has that build id, and otherwise -1. */
int keep_if_build_id(int fd, const uint8_t *id, size_t size);
