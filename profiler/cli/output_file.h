/* A file that is written beside its final place, so that a failure leaves an earlier one whole. */
#pragma once

#include <stdio.h>

#include "profiler/base/error.h"

struct output_file {
	FILE *stream;
	const char *path;
	/* Both NULL for stdout, a device or a pipe, which are written directly. */
	char *temporary;
	char *destination;
	/* The file is in its place already, and `temporary`, if set, holds the earlier one. */
	bool is_shown;
	/* The errno value of the first write that failed. */
	int failure;
};

/* Whether the path could be written now. It changes nothing. "-" is stdout. */
bool output_file_check(const char *path, GError **error);

bool output_file_open(struct output_file *file, const char *path, GError **error);
/* Flushes, and puts an unfinished file in its place, where it outlasts a kill. */
bool output_file_show(struct output_file *file);
/* Flushes, and puts the finished file in its place. */
bool output_file_publish(struct output_file *file, GError **error);
/* Unless the file was published, the earlier one is in its place again. */
void output_file_close(struct output_file *file);
