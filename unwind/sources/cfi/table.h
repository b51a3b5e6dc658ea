/* Finds and parses the entries of .eh_frame and .debug_frame. */
#pragma once

#include "unwind/object/object.h"

struct cfi_index_entry {
	uint64_t start;
	uint64_t offset;
};

/* Whoever makes one sets `object` and `source`. */
struct cfi_table {
	struct object *object;
	enum rule_source source;
	/* The rest is filled in on first use. */
	uint64_t address;
	uint64_t size;
	/* The contents of .debug_frame, which is in no segment. NULL for .eh_frame. */
	const uint8_t *bytes;

	bool indexed;
	VECTOR(struct cfi_index_entry) index;
};

/* A reader that knows the ELF address of its bytes, as encoded pointers need. */
struct cfi_reader {
	struct reader bytes;
	const struct cfi_table *table;
	/* The ELF address at which `bytes` end. */
	uint64_t end_address;
	/* The bases of DW_EH_PE_datarel and DW_EH_PE_funcrel. */
	uint64_t data_base;
	uint64_t function_base;
};

/* A frame description entry (FDE), with what it inherits from its CIE. */
struct fde {
	uint64_t start;
	uint64_t end;
	/* The address of the language-specific data area, or 0. */
	uint64_t lsda;
	uint64_t personality;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_column;
	uint8_t pointer_encoding;
	uint8_t lsda_encoding;
	bool has_augmentation_data;
	/* `personality` is the address of a pointer to the routine, as with DW_EH_PE_indirect. */
	bool is_personality_indirect;
	bool is_signal_frame;
	/* The CIE's initial instructions, and then the FDE's own. */
	struct cfi_reader initial_program;
	struct cfi_reader program;
};

/* Up to `size` bytes at an ELF address of the table's object. */
struct cfi_reader cfi_reader_at(const struct cfi_table *table, uint64_t address, size_t size);
/* Reads a pointer in any DW_EH_PE encoding but DW_EH_PE_omit. A null pointer stays 0. */
uint64_t cfi_read_pointer(struct cfi_reader *reader, uint8_t encoding);

/* How many entries start at or before `address`. Builds the index on first use. */
size_t cfi_count_up_to(struct cfi_table *table, uint64_t address);
/* Parses the FDE at an offset in the table. False if it is damaged. */
bool cfi_entry_at(const struct cfi_table *table, uint64_t offset, struct fde *ret);
/* Parses the FDE at a position in the index. False if it is damaged. */
bool cfi_entry(const struct cfi_table *table, size_t position, struct fde *ret);
bool cfi_find(struct cfi_table *table, uint64_t address, struct fde *ret);
/* The same, and narrows the span to the FDE, or else to the gap between two. */
bool cfi_find_span(struct cfi_table *table, uint64_t address, struct span *span, struct fde *ret);
void cfi_table_clear(struct cfi_table *table);

/*
 * The sorted table of .eh_frame_hdr, in the encoding that every linker writes. It is searched in
 * place, so any thread may do so, and nothing is allocated.
 */
struct cfi_header {
	/* Without an index. */
	struct cfi_table table;
	/* Pairs of 32-bit offsets from the header: a function's start, and its FDE. */
	const uint8_t *entries;
	/* 0 if the object has no such table. */
	size_t count;
};

void cfi_header_open(struct cfi_header *header, struct object *object);
bool cfi_header_entry(const struct cfi_header *header, size_t position, struct fde *ret);
/* False says nothing: the table may be out of order. cfi_find has the last word. */
bool cfi_header_find(const struct cfi_header *header, uint64_t address, struct fde *ret);
