/* The records of one file of a recording, with those that `perf record -z` compressed unpacked. */
#pragma once

#include <zstd.h>

#include "profiler/sources/perf_data/input.h"

/* The record types that the perf tool adds to the kernel's (enum perf_user_event_type). */
enum {
	RECORD_ATTR = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_FINISHED_ROUND = 68,
	RECORD_AUXTRACE = 71,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED_ALIGNED = 83,
};

/* A zeroed one is ready, once its `input` is. */
struct record_stream {
	/* The latest time of its events so far. */
	uint64_t time;
	bool has_ended;
	/* One zstd stream spans all compressed records, so an inner record may straddle two. */
	ZSTD_DStream *decompressor;
	bool is_unpacking;
	ZSTD_inBuffer packed;
	ZSTD_outBuffer unpacked;
	/* Where the next inner record begins. */
	size_t next;
	struct raw_record inner;
	struct perf_input input;
};

/* NULL at the end, or at damage, which sets input.is_cut_short. It lasts until the next call. */
const struct raw_record *record_stream_next(struct record_stream *stream);
void record_stream_clear(struct record_stream *stream);
/* The integer of `size` bytes at the start of the record's body. Missing bytes count as zeros. */
uint64_t record_leading_number(const struct raw_record *record, size_t size);
