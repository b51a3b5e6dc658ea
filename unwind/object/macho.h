/* Mach-O files for x86-64 and arm64, alone or in a fat file. */
#pragma once

#include "unwind/object/mirror.h"

struct object;

/* What the load commands say. All 0 in an ELF file. Positions are in the mirror. */
struct macho_tables {
	/* Compact unwind and the list of functions count from here. */
	uint64_t header_address;
	uint64_t symbols;
	uint32_t symbol_count;
	uint64_t strings;
	uint32_t strings_size;
	uint64_t function_starts;
	uint32_t function_starts_size;
};

bool is_macho(struct mirror *file);
/* As elf_read_headers. */
enum unspool_error macho_read_headers(struct object *object);
/*
 * Before version 15, lld leaves the addresses in __eh_frame unrelocated, so an FDE is believed only
 * if it fits a function. True for any object but Mach-O.
 */
bool macho_may_be_function(struct object *object, uint64_t start, uint64_t end);
/* Pushes onto the object's `sorted`, which is empty. A function ends where the next one starts. */
void macho_add_symbols(struct object *object);
