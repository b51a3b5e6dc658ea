/* The records of a perf.data, one after another. In a file, only the bytes that are asked for are
 * read. */
#pragma once

#include <stdio.h>

#include "profiler/sources/perf/perf_record.h"

struct perf_input {
	FILE *stream;
	bool can_seek;
	/* Where the current record begins, and where the records end. */
	uint64_t position;
	uint64_t end;
	struct raw_record record;
	/* The input ended inside a record, or held something that is none. */
	bool is_cut_short;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[2 * (UINT16_MAX + 1)];
};

/* Moves on by the current record and `payload` more bytes. NULL at the end. */
const struct raw_record *perf_input_next(struct perf_input *input, uint64_t payload);
/* A record whose bytes are all at `bytes`. */
struct raw_record record_in_memory(const void *bytes);
