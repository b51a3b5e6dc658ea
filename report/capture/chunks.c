#include "report/capture/chunks.h"

#include <string.h>
#include <zlib.h>

#include "report/capture/capture.h"

#define CHUNK_MARKER "\xf5UC\x9d"
#define COMPRESSION_LEVEL 1

/* Numbers are little-endian. */
struct file_header {
	char magic[8];
	uint16_t major;
	uint16_t minor;
};

struct chunk_header {
	char marker[4];
	uint32_t packed_size;
	uint32_t size;
	uint32_t packed_checksum;
	/*
	 * Of the members above. After damage, the reader searches byte by byte for a header, and
	 * this rejects a chance match of the marker without reading a body.
	 */
	uint32_t checksum;
};

static uint32_t checksum_of(const void *bytes, size_t size)
{
	return GUINT32_TO_LE((uint32_t)crc32_z(0, bytes, size));
}

void chunks_write_header(FILE *out)
{
	struct file_header header = { CAPTURE_MAGIC, GUINT16_TO_LE(CAPTURE_MAJOR_VERSION),
				      GUINT16_TO_LE(CAPTURE_MINOR_VERSION) };

	fwrite(&header, sizeof(header), 1, out);
}

void chunks_write(FILE *out, ZSTD_CCtx *compressor, const GByteArray *records)
{
	size_t size = ZSTD_compressBound(records->len);
	g_autofree uint8_t *packed = g_malloc(size);
	struct chunk_header header = { CHUNK_MARKER, .size = GUINT32_TO_LE(records->len) };

	size = ZSTD_compressCCtx(compressor, packed, size, records->data, records->len,
				 COMPRESSION_LEVEL);
	if (ZSTD_isError(size))
		g_error("cannot compress: %s", ZSTD_getErrorName(size));
	header.packed_size = GUINT32_TO_LE((uint32_t)size);
	header.packed_checksum = checksum_of(packed, size);
	header.checksum = checksum_of(&header, offsetof(struct chunk_header, checksum));
	fwrite(&header, sizeof(header), 1, out);
	fwrite(packed, size, 1, out);
}

bool chunk_reader_init(struct chunk_reader *reader, FILE *in, const char *path, GError **error)
{
	struct file_header header;

	*reader = (struct chunk_reader){ in, g_byte_array_new(), 0, g_byte_array_new(), 0 };
	if (fread(&header, sizeof(header), 1, in) != 1)
		g_set_error(error, PROFILE_ERROR, 0, "%s is cut short inside its header", path);
	else if (GUINT16_FROM_LE(header.major) != CAPTURE_MAJOR_VERSION)
		g_set_error(error, PROFILE_ERROR, 0,
			    "%s is in format version %u.%u, and this unspool reads version %d. Use "
			    "a newer unspool",
			    path, GUINT16_FROM_LE(header.major), GUINT16_FROM_LE(header.minor),
			    CAPTURE_MAJOR_VERSION);
	else
		return true;
	return false;
}

void chunk_reader_clear(struct chunk_reader *reader)
{
	g_byte_array_unref(reader->ahead);
	g_byte_array_unref(reader->records);
}

/* The next `size` bytes, or NULL if the file ends first. */
static const uint8_t *peek(struct chunk_reader *reader, size_t size)
{
	GByteArray *ahead = reader->ahead;
	size_t held = ahead->len - reader->start;

	if (held < size && !feof(reader->in)) {
		if (reader->start)
			g_byte_array_remove_range(ahead, 0, (guint)reader->start);
		reader->start = 0;
		g_byte_array_set_size(ahead, (guint)(size + BUFSIZ));
		held += fread(ahead->data + held, 1, ahead->len - held, reader->in);
		g_byte_array_set_size(ahead, (guint)held);
	}
	return held < size ? NULL : ahead->data + reader->start;
}

bool chunk_reader_next(struct chunk_reader *reader)
{
	struct chunk_header header;

	for (const uint8_t *bytes; (bytes = peek(reader, sizeof(header)));) {
		size_t packed_size, size;

		memcpy(&header, bytes, sizeof(header));
		packed_size = GUINT32_FROM_LE(header.packed_size);
		size = GUINT32_FROM_LE(header.size);
		if (memcmp(header.marker, CHUNK_MARKER, sizeof(header.marker)) != 0 ||
		    header.checksum !=
			    checksum_of(&header, offsetof(struct chunk_header, checksum)) ||
		    MAX(packed_size, size) > MAX_CHUNK_SIZE ||
		    !(bytes = peek(reader, sizeof(header) + packed_size))) {
			reader->start++;
			reader->skipped_bytes++;
			continue;
		}
		bytes += sizeof(header);
		reader->start += sizeof(header) + packed_size;
		g_byte_array_set_size(reader->records, (guint)size);
		if (header.packed_checksum == checksum_of(bytes, packed_size) &&
		    ZSTD_decompress(reader->records->data, size, bytes, packed_size) == size)
			return true;
		reader->skipped_bytes += sizeof(header) + packed_size;
	}
	reader->skipped_bytes += reader->ahead->len - reader->start;
	reader->start = reader->ahead->len;
	return false;
}
