/*
 * Go's table of functions (.gopclntab), as Go 1.18 and later lay it out. Comments give the names
 * that Go's runtime uses, in symtab.go and runtime2.go.
 */
#pragma once

#include "unwind/object/object.h"
#include "unwind/rules/profile.h"

/* The parts, in the header's order: funcnametab, cutab, filetab, pctab and pclntable. */
enum go_part { GO_NAMES, GO_UNITS, GO_FILES, GO_VALUES, GO_FUNCTIONS, GO_PART_COUNT };

struct go_table {
	struct object *object;
	/* The rest is filled in on first use. */
	bool is_sought;
	/* Go 1.20 changed the records of functions and of inlined calls. */
	bool is_before_1_20;
	uint8_t instruction_size;
	/* 0 if the object has no table. */
	uint32_t function_count;
	uint64_t address;
	uint64_t parts[GO_PART_COUNT];
	uint64_t text;
	/* The address of the runtime's moduledata, or 0. */
	uint64_t module;
	/* moduledata.gofunc, which funcdata offsets count from. 0 until it is sought. */
	uint64_t function_data;
};

/* FuncFlagTopFrame and FuncFlagSPWrite. */
enum go_function_flag { GO_TOP_FRAME = 1, GO_WRITES_SP = 2 };

/* From the runtime's _func. */
struct go_function {
	uint64_t start;
	uint64_t end;
	/* An offset in GO_NAMES. */
	uint32_t name;
	/* The index in GO_UNITS of its compilation unit's first file. */
	uint32_t unit;
	/* Offsets in GO_VALUES of pcsp, pcfile, pcln and PCDATA_InlTreeIndex. 0 for none. */
	uint32_t frame_sizes;
	uint32_t files;
	uint32_t lines;
	uint32_t inlined_indexes;
	/* The offset of FUNCDATA_InlTree from `function_data`. UINT32_MAX for none. */
	uint32_t inlined_calls;
	uint8_t flags;
};

bool go_function_at(struct go_table *table, uint32_t position, struct go_function *ret);
/* Narrows the span to the function that holds the address, or else to the gap between two. */
bool go_function_find(struct go_table *table, uint64_t address, struct span *span,
		      struct go_function *ret);
/* Adds the functions' names to the object's symbols, which a stripped program lacks. */
void go_add_symbols(struct go_table *table);
/* A string in one of the parts, or NULL. */
const char *go_string(struct go_table *table, enum go_part part, uint32_t offset);

/* An iterator over a pc-value table. `value` holds from `start` to `end`. */
struct go_values {
	struct reader bytes;
	uint64_t start;
	uint64_t end;
	int32_t value;
	uint8_t instruction_size;
	bool has_begun;
};

struct go_values go_values_of(struct go_table *table, const struct go_function *function,
			      uint32_t offset);
bool go_values_next(struct go_values *values);

/* NULL if memory ran out. */
struct profile *go_build_profile(struct go_table *table, const struct go_function *function,
				 struct rule_set *rules);

/* The inlined calls at an address and then their function, at most `room`. Returns how many. */
size_t go_source_lines(struct go_table *table, uint64_t address, struct unspool_source *sources,
		       size_t room);

/* The register that holds the current goroutine, or NO_REGISTER. */
static inline uint8_t go_register(const struct unspool_arch *arch)
{
	if (arch == &arch_x86_64)
		return 14;
	return arch == &arch_aarch64 ? 28 : NO_REGISTER;
}
