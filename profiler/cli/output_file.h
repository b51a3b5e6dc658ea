/* A file that is written beside its final place, so that a failure leaves an earlier one whole. */
#pragma once

#include <stdio.h>

#include "profiler/error.h"

struct output_file {
	FILE *stream;
	const char *path;
	/* Both NULL for stdout, a device or a pipe, which are written directly. */
	char *temporary;
	char *destination;
};

/* Whether the path could be written now. It changes nothing. "-" is stdout. */
bool output_file_check(const char *path, GError **error);

bool output_file_open(struct output_file *file, const char *path, GError **error);
/* Flushes, and puts the file in its place. Writing may go on. */
bool output_file_publish(struct output_file *file, GError **error);
/* Removes the file, unless it has been published. */
void output_file_close(struct output_file *file);
