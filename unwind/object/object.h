/*
 * The bytes, sections and symbols of one executable or library. Addresses are the file's own,
 * before the loader moves it. Parts are read on first use, so one thread at a time may use an
 * object, unless a function says otherwise.
 */
#pragma once

#include <gelf.h>

#include "unwind/arch/arch.h"
#include "unwind/base/reader.h"
#include "unwind/object/macho.h"
#include "unwind/object/mirror.h"
#include "unwind/object/symbols.h"

#define MAX_BUILD_ID 64
/* How much of the dynamic section is read. */
#define MAX_DYNAMIC_SIZE 16384

struct segment {
	uint64_t address;
	uint64_t file_size;
	uint64_t offset;
	/* Its offset in the mirror. That differs from `offset` if the object `is_loaded`. */
	uint64_t position;
	uint32_t flags;
};

struct code_section {
	uint64_t start;
	uint64_t end;
	/* A procedure linkage table. */
	bool is_plt;
};

/* Where the headers say that these sections are. 0 where they do not say. */
struct section_addresses {
	uint64_t eh_frame_hdr;
	uint64_t eh_frame;
	uint64_t eh_frame_size;
	uint64_t sframe;
	uint64_t exidx;
	uint64_t exidx_size;
	uint64_t compact_unwind;
	uint64_t compact_unwind_size;
	uint64_t dynamic;
	uint64_t got;
	uint64_t text;
};

/* The separate debug file, which is asked for once, when it is first needed. */
struct debug_file {
	/* Returns a descriptor or -1. May be NULL. */
	int (*open)(void *context);
	void *context;
	bool was_sought;
	Elf *elf;
};

struct object {
	/*
	 * Fixed once the object is open, so any thread may read these. Before that, `arch` may ask
	 * for one image of a fat file.
	 */
	const struct unspool_arch *arch;
	VECTOR(struct segment) segments;
	/* Sorted. The executable segments, if the file has no section headers. */
	VECTOR(struct code_section) code;
	struct section_addresses sections;
	uint64_t entry;
	/* ET_EXEC, and not a PIE or a library. */
	bool has_fixed_address;
	/*
	 * It is read from the target's memory, where the loader has added `load_bias` to its
	 * pointers.
	 */
	bool is_loaded;
	uint64_t load_bias;
	uint8_t build_id[MAX_BUILD_ID];
	size_t build_id_size;
	const char *debug_link;
	uint32_t debug_link_crc;
	bool has_go_note;

	struct macho_tables macho;

	struct mirror file;
	/* NULL for Mach-O. */
	Elf *elf;
	struct debug_file debug;
	struct symbol_table symbols;
};

/* Each opens a zeroed object. Call object_close after a failure too. */

/* Owns `fd` whatever the result. */
enum unspool_error object_open_fd(struct object *object, int fd);
enum unspool_error object_open_memory(struct object *object, const void *bytes, size_t size);
/* From the memory of a process, which has the ELF header at `address`. */
enum unspool_error object_open_loaded(struct object *object, uint64_t address,
				      unspool_read_function *read, void *context);
/*
 * One function that no file holds, from `start` to `end`. The object's bytes are a copy of
 * `contents`, which may be that code or a table for it.
 */
enum unspool_error object_open_bare(struct object *object, const struct unspool_arch *arch,
				    uint64_t start, uint64_t end,
				    const struct unspool_range *contents);
/*
 * An object over bytes that are already in memory, at which the segments' positions point. It owns
 * and allocates nothing, so it needs neither zeroing nor closing. Every address counts as code.
 */
void object_view(struct object *object, const struct unspool_arch *arch, const uint8_t *bytes,
		 struct segment *segments, size_t count);
/* Copies what a loaded object may still need, and stops reading the process. */
void object_detach(struct object *object);
/* Closes the descriptor. `reopen` gives another for each read. */
void object_release_file(struct object *object, int (*reopen)(void *context), void *context);
void object_close(struct object *object);

/* Any thread may call the next four, unless the object `is_loaded`. */

/* Up to `*size` bytes, which stay until the object is closed. Lowers `*size` to what is there. */
const uint8_t *object_load(struct object *object, uint64_t address, size_t *size);
/* A reader over what object_load gives. */
struct reader object_reader(struct object *object, uint64_t address, size_t size);
/* As object_load, but keeps nothing. Returns how many bytes it copied. */
size_t object_copy(const struct object *object, uint64_t address, void *buffer, size_t size);
/* See mirror_copy_unchecked. */
size_t object_copy_unchecked(const struct object *object, uint64_t address, void *buffer,
			     size_t size);

/* The address that a word of data points to once it is relocated, or 0. */
uint64_t object_pointer(struct object *object, uint64_t address);
/* The address of the first word that a relative relocation sets to `target`, or 0. */
uint64_t object_relocation_to(struct object *object, uint64_t target);
/*
 * Whether `address` is the entry point of an executable, PIE or not. A library's entry point does
 * not count, as it may be an ordinary function.
 */
bool object_starts_program_at(struct object *object, uint64_t address);
/* NULL if there is no separate debug file. */
Elf *object_debug_elf(struct object *object);

/* Any thread may call these. */
const struct segment *object_segment(const struct object *object, uint64_t address);
const struct code_section *object_code_section(const struct object *object, uint64_t address);
/*
 * What to add to a file offset to get its ELF address, in an executable mapping of `size` bytes
 * from `offset`. False if no executable segment overlaps that.
 */
bool object_offset_bias(const struct object *object, uint64_t offset, uint64_t size, uint64_t *ret);

/* For the functions that open an object: fills in its fixed members from `object->file`. */
enum unspool_error elf_read_headers(struct object *object);
/* Sorts `code`, and cuts short the sections that overlap. */
void object_sort_code(struct object *object);
/* Adds to `code` as much as lies in a segment. False if memory ran out. */
bool object_add_code(struct object *object, uint64_t start, uint64_t size, bool is_plt);
/* `elf` may be NULL. A section without bytes counts as absent. */
Elf_Scn *elf_section_by_name(Elf *elf, const char *name, GElf_Shdr *header_ret);
