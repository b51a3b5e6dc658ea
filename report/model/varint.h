/* Unsigned LEB128 numbers, as the .unspool file and the HTML page store them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

static inline void put_number(GByteArray *out, uint64_t number)
{
	uint8_t bytes[10];
	guint size = 0;

	for (; number >= 0x80; number >>= 7)
		bytes[size++] = (uint8_t)(number | 0x80);
	bytes[size++] = (uint8_t)number;
	g_byte_array_append(out, bytes, size);
}

/* Writes `number - base` in zigzag coding (0, -1, 1, -2, ... become 0, 1, 2, 3, ...). */
static inline void put_difference(GByteArray *out, uint64_t number, uint64_t base)
{
	uint64_t difference = number - base;

	put_number(out, difference << 1 ^ -(difference >> 63));
}

/* A read past the end gives 0, and sets `overrun`. */
struct number_reader {
	const uint8_t *at;
	const uint8_t *end;
	bool overrun;
};

static inline uint64_t take_number(struct number_reader *in)
{
	uint64_t number = 0;

	if (in->at < in->end && *in->at < 0x80)
		return *in->at++;
	for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
		number |= (uint64_t)(*in->at & 0x7f) << shift;
		if (*in->at++ < 0x80)
			return number;
	}
	in->overrun = true;
	return 0;
}

static inline uint64_t take_difference(struct number_reader *in, uint64_t base)
{
	uint64_t coded = take_number(in);

	return base + (coded >> 1 ^ -(coded & 1));
}

/* Reads a length, and returns a reader for that many following bytes, which `in` skips. */
static inline struct number_reader take_run(struct number_reader *in)
{
	uint64_t size = take_number(in);

	in->overrun |= size > (uint64_t)(in->end - in->at);
	if (in->overrun)
		return (struct number_reader){ in->at, in->at, true };
	in->at += size;
	return (struct number_reader){ in->at - size, in->at, false };
}
