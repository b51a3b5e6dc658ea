/* The .unspool file. docs/formats.md describes its bytes. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

#define CAPTURE_MAGIC "UNSPOOL\x1a"

/* Appends what a growing profile has gained. The caller checks the stream for errors. */
struct capture_writer;

struct capture_writer *capture_writer_new(const struct profile *profile, FILE *out);
void capture_writer_free(struct capture_writer *writer);
void capture_writer_update(struct capture_writer *writer);
/* The caller has emptied the profile's timeline, right after an update. */
void capture_writer_rewind(struct capture_writer *writer);
/* The last update. */
void capture_writer_finish(struct capture_writer *writer);

void capture_write(const struct profile *profile, const struct view_options *options, FILE *out);

/* A damaged file gives what is intact, and a warning for g_free. `path` is for messages. */
bool capture_read(FILE *in, const char *path, struct profile *profile, char **warning_ret,
		  GError **error);
