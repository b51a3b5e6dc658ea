/* A bounds-checked cursor over untrusted bytes. A read past the end gives 0 and sets `failed`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

struct reader {
	const uint8_t *at;
	const uint8_t *end;
	bool big_endian;
	bool failed;
};

/* `size` is 1 to 8. */
static inline uint64_t load_unsigned(const uint8_t *bytes, size_t size, bool big_endian)
{
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	if (big_endian != HOST_BIG_ENDIAN)
		value = __builtin_bswap64(value);
	return big_endian ? value >> (64 - 8 * size) : value;
}

static inline int64_t sign_extend(uint64_t value, size_t size)
{
	size_t spare_bits = (64 - 8 * size) % 64;

	return (int64_t)(value << spare_bits) >> spare_bits;
}

static inline bool bytes_begin_with(const uint8_t *bytes, size_t size, const uint8_t *prefix,
				    size_t length)
{
	return size >= length && memcmp(bytes, prefix, length) == 0;
}

/* NULL bytes give a reader that has already failed. */
static inline struct reader reader_over(const uint8_t *bytes, size_t size, bool big_endian)
{
	return (struct reader){ bytes, bytes ? bytes + size : NULL, big_endian, !bytes };
}

static inline size_t reader_left(const struct reader *reader)
{
	return (size_t)(reader->end - reader->at);
}

static inline const uint8_t *reader_take(struct reader *reader, uint64_t size)
{
	const uint8_t *start = reader->at;

	if (reader->failed || size > reader_left(reader)) {
		reader->failed = true;
		reader->at = reader->end;
		return NULL;
	}
	reader->at += size;
	return start;
}

static inline uint64_t reader_unsigned(struct reader *reader, size_t size)
{
	const uint8_t *bytes = reader_take(reader, size);

	return bytes ? load_unsigned(bytes, size, reader->big_endian) : 0;
}

static inline int64_t reader_signed(struct reader *reader, size_t size)
{
	return sign_extend(reader_unsigned(reader, size), size);
}

static inline uint8_t reader_byte(struct reader *reader)
{
	return (uint8_t)reader_unsigned(reader, 1);
}

static inline uint64_t reader_leb(struct reader *reader, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;

	do {
		byte = reader_byte(reader);
		if (shift < 64) {
			value |= (uint64_t)(byte & 0x7f) << shift;
			shift += 7;
		}
	} while (byte & 0x80);
	if (is_signed && shift < 64 && (byte & 0x40))
		value |= UINT64_MAX << shift;
	return value;
}

static inline uint64_t reader_uleb(struct reader *reader)
{
	return reader_leb(reader, false);
}

static inline int64_t reader_sleb(struct reader *reader)
{
	return (int64_t)reader_leb(reader, true);
}

static inline const char *reader_string(struct reader *reader)
{
	size_t length = reader->failed ? 0 : strnlen((const char *)reader->at, reader_left(reader));

	return (const char *)reader_take(reader, length + 1);
}

static inline bool reader_match(struct reader *reader, const uint8_t *bytes, size_t size)
{
	return bytes_begin_with(reader->at, reader_left(reader), bytes, size) &&
	       reader_take(reader, size);
}

/* Takes the listed bytes if they come next. Otherwise leaves the reader as it is. */
#define READER_MATCH(reader, ...)                              \
	reader_match(reader, (const uint8_t[]){ __VA_ARGS__ }, \
		     sizeof((const uint8_t[]){ __VA_ARGS__ }))
