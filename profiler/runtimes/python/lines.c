#include "profiler/runtimes/python/lines.h"

#define NO_LINE_STEP (-128)
#define ENTRY_MARK 0x80
#define MORE_GROUPS 0x40

/* From 3.11, what an entry holds. Those before the first keep the line. */
enum { KIND_SAME_LINE = 10, KIND_NO_COLUMNS = 13, KIND_LONG = 14, KIND_NO_LINE = 15 };

/* Pairs of how far the next line begins, and its step. */
static bool find_in_steps(const uint8_t *table, size_t size, uint64_t offset, uint32_t *line)
{
	uint64_t start = 0;

	for (size_t at = 0; at + 2 <= size; at += 2) {
		start += table[at];
		if (start > offset)
			return true;
		*line += (uint32_t)(int8_t)table[at + 1];
	}
	return false;
}

/* Pairs of a range's length and its line's step. */
static bool find_in_ranges(const uint8_t *table, size_t size, uint64_t offset, uint32_t *line)
{
	uint64_t end = 0;

	for (size_t at = 0; at + 2 <= size; at += 2) {
		bool has_line = (int8_t)table[at + 1] != NO_LINE_STEP;

		end += table[at];
		*line += has_line ? (uint32_t)(int8_t)table[at + 1] : 0;
		if (end > offset) {
			*line = has_line ? *line : 0;
			return true;
		}
	}
	return false;
}

/* Six-bit groups, lowest first, with the sign in bit 0. False if the table ends in it. */
static bool add_signed(const uint8_t *table, size_t size, size_t at, uint32_t *line)
{
	uint32_t value = 0;

	for (unsigned shift = 0; at < size && shift < 32; shift += 6) {
		value |= (uint32_t)(table[at] % MORE_GROUPS) << shift;
		if (!(table[at++] & MORE_GROUPS)) {
			*line += value & 1 ? -(value >> 1) : value >> 1;
			return true;
		}
	}
	return false;
}

/* Only an entry's first byte has the top bit set. It holds the kind and the length. */
static bool find_in_entries(const uint8_t *table, size_t size, uint64_t offset, uint32_t *line)
{
	uint64_t end = 0;

	for (size_t at = 0; at < size; at++) {
		unsigned kind = table[at] >> 3 & 15;

		if (!(table[at] & ENTRY_MARK))
			continue;
		end += 2 * ((uint64_t)(table[at] & 7) + 1);
		if (kind > KIND_SAME_LINE && kind < KIND_NO_COLUMNS)
			*line += kind - KIND_SAME_LINE;
		else if ((kind == KIND_NO_COLUMNS || kind == KIND_LONG) &&
			 !add_signed(table, size, at + 1, line))
			return false;
		if (end > offset) {
			*line = kind == KIND_NO_LINE ? 0 : *line;
			return true;
		}
	}
	return false;
}

bool python_find_line(unsigned minor, const uint8_t *table, size_t size, uint32_t first_line,
		      uint64_t offset, uint32_t *line_ret)
{
	*line_ret = first_line;
	if (minor < 10)
		return find_in_steps(table, size, offset, line_ret);
	return (minor == 10 ? find_in_ranges : find_in_entries)(table, size, offset, line_ret);
}
