/* One ELF file. Unless a function says otherwise, its caller holds the image's lock. */
#pragma once

#include <gelf.h>
#include <pthread.h>
#include <stdatomic.h>

#include "unwind/cfi/sframe.h"
#include "unwind/cfi/table.h"
#include "unwind/go/table.h"
#include "unwind/image/code_map.h"
#include "unwind/image/mirror.h"
#include "unwind/image/stubs.h"
#include "unwind/image/symbols.h"
#include "unwind/profile/rule.h"

#define MAX_BUILD_ID 64

#define MAX_DYNAMIC_SIZE 16384

struct segment {
	uint64_t address;
	uint64_t file_size;
	uint64_t offset;
	/* Where it is in the mirror. */
	uint64_t position;
	uint32_t flags;
};

struct code_section {
	uint64_t start;
	uint64_t end;
	/* A procedure linkage table. */
	bool holds_stubs;
};

struct unspool_image {
	/* Fixed once the image is open. */
	const struct unspool_arch *arch;
	struct unspool_image_options options;
	VECTOR(struct segment) segments;
	/* Sorted. The executable segments, if the file has no section headers. */
	VECTOR(struct code_section) code;
	uint64_t entry;
	uint64_t dynamic;
	bool has_fixed_address;
	/* It is read from the target's memory, where the loader has added this to its pointers. */
	bool is_loaded;
	uint64_t load_bias;
	uint8_t build_id[MAX_BUILD_ID];
	size_t build_id_size;
	const char *debug_link;
	uint32_t debug_link_crc;
	bool has_go_note;

	atomic_size_t references;
	pthread_mutex_t lock;

	struct mirror file;
	Elf *elf;
	/* Read on first use. */
	bool sought_debug_file;
	int debug_fd;
	Elf *debug_elf;
	struct cfi_table eh_frame;
	struct cfi_table debug_frame;
	struct go_table go;
	struct sframe_table sframe;
	struct symbol_table symbols;
	struct stubs stubs;
	struct code_map code_maps[CODE_MAP_KINDS];
	void *decoder;

	struct rule_set rules;
	struct map analysed_profiles;
	/* These two need no lock. What the cached profiles take, and when one was last wanted. */
	atomic_size_t profile_bytes;
	atomic_uint_fast64_t last_used;
};

/* Up to `*size` bytes at an ELF address. Lowers `*size` to what the segment holds. */
const uint8_t *image_load(struct unspool_image *image, uint64_t address, size_t *size);
/* A reader over what image_load gives. */
struct reader image_reader(struct unspool_image *image, uint64_t address, size_t size);
/* The ELF address that a word of data points to, or 0. */
uint64_t image_pointer(struct unspool_image *image, uint64_t address);
/* The first word that the loader is told to point at `target`, or 0. */
uint64_t image_relocation_to(struct unspool_image *image, uint64_t target);
/* As image_load, but keeps nothing. Returns how many bytes it copied. */
size_t image_copy(const struct unspool_image *image, uint64_t address, void *buffer, size_t size);
/* Whether a process begins at `address`. A library's entry point may be an ordinary function. */
bool image_starts_program_at(struct unspool_image *image, uint64_t address);
/* Creates `image->decoder` on first use. */
bool image_has_decoder(struct unspool_image *image);
/* The separate debug file, or NULL. */
Elf *image_debug_elf(struct unspool_image *image);

/* These need no lock. */
const struct segment *image_segment(const struct unspool_image *image, uint64_t address);
const struct code_section *image_code_section(const struct unspool_image *image, uint64_t address);
/* What to add to a file offset in an executable mapping to get its ELF address. */
bool image_offset_bias(const struct unspool_image *image, uint64_t offset, uint64_t size,
		       uint64_t *ret);

/* `elf` may be NULL. A section without bytes counts as absent. */
Elf_Scn *elf_section_by_name(Elf *elf, const char *name, GElf_Shdr *header_ret);
/*
 * An image of code that no file holds, from `start` to `end`. Its bytes are a copy of `contents`,
 * which may be that code or a table for it. NULL if memory ran out.
 */
struct unspool_image *image_without_file(const struct unspool_arch *arch, uint64_t start,
					 uint64_t end, const struct unspool_range *contents);
struct unspool_image *image_create(const struct unspool_image_options *options);
/* Reads the headers unless there is an `error` already. Frees the image on failure. */
enum unspool_error image_finish_opening(struct unspool_image *image, enum unspool_error error,
					struct unspool_image **ret);
/* Reads the headers of `image->elf` into the image's fixed members. */
enum unspool_error image_read_headers(struct unspool_image *image);
