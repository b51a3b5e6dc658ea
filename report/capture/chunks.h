/* The framing of a .unspool file: a header, then chunks of records. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <zstd.h>

#define CAPTURE_MAJOR_VERSION 1
#define CAPTURE_MINOR_VERSION 1
/* The limit applies to both the compressed and the uncompressed size. */
#define MAX_CHUNK_SIZE (UINT32_C(32) << 20)

/* These values are stored in files: do not renumber them. */
enum record_kind {
	RECORD_INFO = 1,
	RECORD_STRINGS,
	RECORD_BINARIES,
	RECORD_LOCATIONS,
	RECORD_NAMES,
	RECORD_STACKS,
	RECORD_THREADS,
	RECORD_SAMPLES,
	RECORD_TOTALS,
	RECORD_END,
	/* Since version 1.1. */
	RECORD_VALUE_TYPES,
	RECORD_VALUES_OF_NEXT,
	RECORD_HIDDEN_SAMPLES,
	RECORD_HIDDEN_TOTALS,
	RECORD_ATTRIBUTES,
	RECORD_RELEASES,
	RECORD_IDENTITIES,
	RECORD_KIND_COUNT,
};

/* The keys of attributes. */
#define ATTRIBUTE_DEBUG_LINK "debug_link"
#define ATTRIBUTE_DEBUG_LINK_CRC "debug_link_crc"
#define ATTRIBUTE_RUNTIME "runtime"
#define ATTRIBUTE_PERIOD_BYTES "period_bytes"
#define ATTRIBUTE_LOST_RELEASES "lost_releases"

/* The flags of a value type. */
enum { VALUE_IS_SHOWN = 1, VALUE_IS_LEVEL = 2 };

void chunks_write_header(FILE *out);
void chunks_write(FILE *out, ZSTD_CCtx *compressor, const GByteArray *records);

struct chunk_reader {
	FILE *in;
	/* The read-ahead buffer. The bytes before `start` have been consumed. */
	GByteArray *ahead;
	size_t start;
	GByteArray *records;
	/* Bytes that were in no intact chunk. */
	uint64_t skipped_bytes;
};

/* Reads the header. Call chunk_reader_clear after a failure too. */
bool chunk_reader_init(struct chunk_reader *reader, FILE *in, const char *path, GError **error);
void chunk_reader_clear(struct chunk_reader *reader);
/* Puts the next intact chunk in `records`. False at the end of the file. */
bool chunk_reader_next(struct chunk_reader *reader);
