/* For libunwind and libdw: a world's ELF files, mapped so that reading one is only a memcpy. */
#pragma once

#include <elf.h>

#include "bench/unwinder.h"

struct module {
	/* The address range in the target that its PT_LOAD segments cover. */
	uint64_t start;
	uint64_t end;
	uint64_t bias;
	int fd;
	GMappedFile *file;
	const Elf64_Phdr *headers;
	size_t header_count;
};

/* An array of modules, for g_array_unref. */
GArray *modules_load(const struct world *world);
const struct module *modules_find(const GArray *modules, uint64_t address);
/* NULL if the file does not hold `size` bytes for that address. */
const void *module_bytes(const struct module *module, uint64_t address, size_t size);
/* Reads the target's memory from the stack snapshot, or else from a mapped file. */
bool modules_read_word(const GArray *modules, const struct unspool_snapshot *snapshot,
		       uint64_t address, uint64_t *ret);
