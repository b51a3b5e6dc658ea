/* Decodes CPython's line tables, of which there are three formats. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Sets `*line_ret` for the instruction that is `offset` bytes into the code, to 0 if it has no
 * line. Returns false if the table ended first. Before 3.10, a whole table's last line then holds.
 */
bool python_find_line(unsigned minor, const uint8_t *table, size_t size, uint32_t first_line,
		      uint64_t offset, uint32_t *line_ret);
