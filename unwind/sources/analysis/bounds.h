/* Divides an object's code into the ranges that are analysed one at a time. */
#pragma once

#include "unwind/sources/analysis/analyser.h"

enum range_kind {
	/* A function, or a fragment such as foo.cold, whose bounds come from CFI or SFrame. */
	RANGE_FDE,
	/* The same, with bounds from a symbol's size. */
	RANGE_SYMBOL,
	/* Code that no table or symbol covers. It may hold several functions and fragments. */
	RANGE_UNBOUNDED,
};

struct code_range {
	uint64_t start;
	uint64_t end;
	enum range_kind kind;
	bool is_plt;
};

/* The range around `address`, from unwind tables and symbols alone. False outside the code. */
bool find_declared_range(struct analyser *analyser, uint64_t address, struct code_range *ret);
/* The same, but an unbounded range is divided further, at the code map's callees and splits. */
bool find_code_range(struct analyser *analyser, uint64_t address, struct code_range *ret);

/* Narrows the span to the range around `address`, or else to the gap between two code sections. */
void narrow_span_to_range(struct analyser *analyser, uint64_t address, struct span *span);

static inline bool range_holds(const struct code_range *range, uint64_t address)
{
	return address >= range->start && address < range->end;
}
