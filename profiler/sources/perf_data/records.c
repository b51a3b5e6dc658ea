#include "profiler/sources/perf_data/records.h"

#define HEADER_SIZE sizeof(struct perf_event_header)
#define LARGEST_RECORD (UINT16_MAX + 1)

uint64_t record_leading_number(const struct raw_record *record, size_t size)
{
	uint64_t number = 0;

	record->read(record, HEADER_SIZE, &number, MIN(size, record->header.size - HEADER_SIZE));
	return number;
}

static void take_compressed(struct record_stream *stream, const struct raw_record *record)
{
	ZSTD_inBuffer *packed = &stream->packed;

	if (!stream->decompressor) {
		stream->decompressor = ZSTD_createDStream();
		packed->src = g_malloc(LARGEST_RECORD);
		stream->unpacked =
			(ZSTD_outBuffer){ g_malloc(4 * LARGEST_RECORD), 4 * LARGEST_RECORD, 0 };
	}
	*packed = (ZSTD_inBuffer){ packed->src, record->header.size - HEADER_SIZE, 0 };
	record->read(record, HEADER_SIZE, (void *)packed->src, packed->size);
	if (record->header.type == RECORD_COMPRESSED_ALIGNED) {
		packed->pos = MIN(sizeof(uint64_t), packed->size);
		packed->size = packed->pos +
			       MIN(record_leading_number(record, 8), packed->size - packed->pos);
	}
}

/* False if no more bytes come without another compressed record. */
static bool unpack_more(struct record_stream *stream)
{
	ZSTD_outBuffer *unpacked = &stream->unpacked;
	size_t kept = unpacked->pos -= stream->next, consumed = stream->packed.pos;

	memmove(unpacked->dst, (char *)unpacked->dst + stream->next, kept);
	stream->next = 0;
	stream->input.is_cut_short |= ZSTD_isError(
		ZSTD_decompressStream(stream->decompressor, unpacked, &stream->packed));
	return !stream->input.is_cut_short &&
	       (unpacked->pos > kept || stream->packed.pos > consumed);
}

static const struct raw_record *next_inner(struct record_stream *stream)
{
	do {
		size_t left = stream->unpacked.pos - stream->next;

		if (left < HEADER_SIZE)
			continue;
		stream->inner = record_in_memory((char *)stream->unpacked.dst + stream->next);
		if (stream->inner.header.size < HEADER_SIZE) {
			stream->input.is_cut_short = true;
			return NULL;
		}
		if (stream->inner.header.size <= left) {
			stream->next += stream->inner.header.size;
			return &stream->inner;
		}
	} while (unpack_more(stream));
	return NULL;
}

const struct raw_record *record_stream_next(struct record_stream *stream)
{
	const struct raw_record *record;

	for (uint64_t payload = 0; !stream->input.is_cut_short;) {
		uint32_t type;

		if (stream->is_unpacking && (record = next_inner(stream)))
			return record;
		if (stream->input.is_cut_short ||
		    !(record = perf_input_next(&stream->input, payload)))
			break;
		type = record->header.type;
		payload = 0;
		stream->is_unpacking =
			type == RECORD_COMPRESSED || type == RECORD_COMPRESSED_ALIGNED;
		if (stream->is_unpacking)
			take_compressed(stream, record);
		/* These two are followed by data that their header's size does not count. */
		else if (type == RECORD_TRACING_DATA || type == RECORD_AUXTRACE)
			payload = record_leading_number(record, type == RECORD_AUXTRACE ? 8 : 4);
		else
			return record;
	}
	stream->has_ended = true;
	return NULL;
}

void record_stream_clear(struct record_stream *stream)
{
	ZSTD_freeDStream(stream->decompressor);
	g_free((void *)stream->packed.src);
	g_free(stream->unpacked.dst);
}
