/* The variables and the data of a binary's file, which libunspool has no use for. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#define MAX_SEGMENTS 16

struct elf_segments {
	size_t count;
	GElf_Phdr loads[MAX_SEGMENTS];
};

struct elf_file {
	int fd;
	Elf *elf;
	struct elf_segments segments;
};

/* Takes `fd`, which may be -1. Call elf_file_close after a failure too. */
bool elf_file_open(struct elf_file *file, int fd);
void elf_file_close(struct elf_file *file);

/* The ELF address of a symbol that the file defines, or 0. */
uint64_t elf_file_symbol(struct elf_file *file, const char *name);
/* Calls `visit` for each symbol that the file defines and whose name begins with `prefix`. */
void elf_file_symbols(struct elf_file *file, const char *prefix,
		      void (*visit)(void *context, const char *rest_of_name,
				    const GElf_Sym *symbol),
		      void *context);
/* Reads at an ELF address. False unless the file holds all the bytes. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size);
/* What follows `prefix` in the first string of .rodata that has it, or NULL. It lasts until close.
 */
const char *elf_file_text_after(struct elf_file *file, const char *prefix);

/* The file offset of those bytes, or -1. */
off_t elf_segments_offset(const struct elf_segments *segments, uint64_t address, size_t size);
/* The load bias, given an executable mapping of the file. */
uint64_t elf_segments_bias(const struct elf_segments *segments, uint64_t start, uint64_t offset);
