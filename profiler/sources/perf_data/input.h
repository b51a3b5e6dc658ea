/*
 * Iterates over the records of a perf.data file or pipe. From a file it reads only the bytes that
 * are asked for, which skips the unused part of each stack dump.
 */
#pragma once

#include <stdio.h>

#include "profiler/sources/perf/perf_record.h"

struct perf_input {
	FILE *stream;
	int fd;
	bool can_seek;
	/* See `position` in struct raw_record. */
	bool leaves_stacks;
	/* Where the current record begins, and where the records end. */
	uint64_t position;
	uint64_t end;
	struct raw_record record;
	/* The input ended inside a record, or a record was malformed. */
	bool is_cut_short;
	/* The read buffer. For a file, it holds `window_size` bytes from offset `window_start`. */
	uint64_t window_start;
	size_t window_size;
	uint8_t window[2 * (UINT16_MAX + 1)];
};

/* Skips the current record and the `payload` bytes that follow it. Returns the next, or NULL. */
const struct raw_record *perf_input_next(struct perf_input *input, uint64_t payload);
/* A record whose bytes are all at `bytes`. */
struct raw_record record_in_memory(const void *bytes);
