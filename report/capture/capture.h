/* The .unspool file. docs/formats.md describes its bytes. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

#define CAPTURE_MAGIC "UNSPOOL\x1a"

/*
 * Writes a profile while it grows: each update appends what was added since the last one. The
 * caller checks the stream for errors.
 */
struct capture_writer;

struct capture_writer *capture_writer_new(const struct profile *profile, FILE *out);
void capture_writer_free(struct capture_writer *writer);
void capture_writer_update(struct capture_writer *writer);
/* Tells the writer that the profile's timeline was emptied. Do that only right after an update. */
void capture_writer_rewind(struct capture_writer *writer);
/* Makes a last update, and writes the end record. */
void capture_writer_finish(struct capture_writer *writer);

void capture_write(const struct profile *profile, const struct view_options *options, FILE *out);

/*
 * From a damaged file, it reads what is intact and sets `*warning_ret`, which the caller frees with
 * g_free. `path` is for messages.
 */
bool capture_read(FILE *in, const char *path, struct profile *profile, char **warning_ret,
		  GError **error);
