/*
 * Writes an output to a temporary file and renames it, so that a failure keeps the previous file.
 */
#pragma once

#include <stdio.h>

#include "profiler/base/error.h"

struct output_file {
	FILE *stream;
	const char *path;
	/* Both NULL for stdout, a device or a pipe, which are written directly. */
	char *temporary;
	char *destination;
	/*
	 * output_file_show has put it at `destination`. `temporary`, if set, is now the previous
	 * file.
	 */
	bool is_shown;
	/* The errno value of the first write that failed. */
	int failure;
};

/* From now on, a signal that ends us first removes the temporary file that is being written. */
void output_files_guard(void);
/* Whether the path could be written now. It changes nothing. "-" is stdout. */
bool output_file_check(const char *path, GError **error);

bool output_file_open(struct output_file *file, const char *path, GError **error);
/* Flushes, and moves the unfinished file to its destination, so that it survives a SIGKILL. */
bool output_file_show(struct output_file *file);
/* Flushes, and moves the finished file to its destination. */
bool output_file_publish(struct output_file *file, GError **error);
/* Restores the previous file, if there was one, unless the new one was published. */
void output_file_close(struct output_file *file);
