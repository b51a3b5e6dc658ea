/* Searches the symbols of a 64-bit ELF file in place, without libelf, which allocates. */
#pragma once

#include <stdint.h>

struct elf_file {
	const uint8_t *bytes;
	uint64_t size;
};

struct match {
	/* NULL if no symbol covers the address. */
	const char *name;
	uint64_t start;
};

struct match elf_file_search(const struct elf_file *file, uint64_t address);
