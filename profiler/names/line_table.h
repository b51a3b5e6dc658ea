/*
 * One unit's line table, sequence by sequence. libdw merges the sequences by address, and so mixes
 * live code's rows with those of code that the linker dropped or folded.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct line_row {
	uint64_t address;
	/* An index into the unit's files. */
	uint32_t file;
	uint32_t line;
};

struct line_table;

/* `program` is .debug_line from the unit's offset on. A damaged one gives the sequences before the
 * damage. */
struct line_table *line_table_read(const uint8_t *program, size_t size, bool big_endian);
void line_table_free(struct line_table *table);
/*
 * NULL if no sequence covers the address. Where folded functions share it, the sequence is taken
 * whose line at `entry` is closest to `declared_line`.
 */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
				       uint64_t entry, uint32_t declared_line);
