/* Rules from .sframe, versions 1 to 3. It gives the CFA, return address and frame pointer only. */
#pragma once

#include "unwind/object/object.h"
#include "unwind/rules/profile.h"

struct sframe_function {
	uint64_t start;
	uint64_t end;
	/* The ELF address of its frame row entries (FREs). */
	uint64_t rows;
	uint32_t row_count;
	uint8_t row_start_size;
	/* Its rows repeat every so many bytes, as a PLT's do. 0 if they do not. */
	uint8_t period;
	/* SFRAME_FDE_TYPE_FLEX: each value may be based on any register, and be dereferenced. */
	bool is_flexible;
	bool is_signal_frame;
};

struct sframe_table {
	struct object *object;
	/* The rest is filled in on first use. */
	bool is_indexed;
	/* The header's fixed offsets from the CFA. 0 if each row gives its own. */
	int8_t fp_offset;
	int8_t return_offset;
	VECTOR(struct sframe_function) functions;
};

/* The function that holds the address, or NULL. Narrows the span to it, or else to the gap. */
const struct sframe_function *sframe_find(struct sframe_table *table, uint64_t address,
					  struct span *span);
/* NULL if memory ran out. */
struct profile *sframe_build_profile(struct sframe_table *table,
				     const struct sframe_function *function,
				     struct rule_set *rules);
void sframe_table_clear(struct sframe_table *table);
