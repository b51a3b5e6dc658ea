/* An input as a stream of its contents: from a file or a pipe, and unpacked if gzip or zstd packed
 * it. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "profiler/base/error.h"

#define INPUT_HEAD_SIZE 4096

struct input_file {
	FILE *stream;
	/* Its first bytes, which the stream has too, and then a NUL. */
	char head[INPUT_HEAD_SIZE + 1];
	size_t head_size;
	/* Of the file as it is stored. */
	struct stat status;
	/* Is called at each read, with how many bytes of the stored file that makes. May be NULL.
	 */
	void (*on_read)(void *context, uint64_t position);
	void *context;
	struct unpacker *unpacker;
};

/* "-" is stdin. Set `on_read` before, and close the input after a failure too. */
bool input_file_open(struct input_file *input, const char *path, GError **error);
/* It is a regular file, and not compressed. */
bool input_file_is_plain(const struct input_file *input);
/* Replaces the stream, which is unread, with one of a regular file: if need be, a nameless copy. */
bool input_file_make_seekable(struct input_file *input, const char *path, GError **error);
/* What went wrong in unpacking, or NULL. Readers see that as the end of the stream. */
const char *input_file_fault(const struct input_file *input);
void input_file_close(struct input_file *input);
