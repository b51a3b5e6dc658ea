/* Finds and reads the source files that debug information or an interpreter names. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct source_files;

/* `directories` is NULL or ends in NULL. `recorded_at` is in nanoseconds since 1970, or 0. */
struct source_files *source_files_new(char **directories, uint64_t recorded_at);
void source_files_free(struct source_files *files);

/*
 * Its lines as plain text, or NULL if it is not found. A relative `path` may start in `base`, which
 * may be NULL. The result lasts as long as `files`.
 */
const GPtrArray *source_files_read(struct source_files *files, const char *path, const char *base);
/* Lines count from 1. NULL if there is no such line, or if `lines` is NULL. */
const char *source_line(const GPtrArray *lines, uint32_t number);
