/* Divides an object's code into the ranges that are analysed one at a time. */
#pragma once

#include "unwind/sources/analysis/analyser.h"

enum range_kind {
	/* A function, or a piece of one, as an FDE gives it. */
	RANGE_FDE,
	/* The same, as a symbol gives it. */
	RANGE_SYMBOL,
	/* Code that nothing describes. It may hold several functions and pieces. */
	RANGE_UNBOUNDED,
};

struct code_range {
	uint64_t start;
	uint64_t end;
	enum range_kind kind;
	bool holds_stubs;
};

/* As the tables and symbols have it. False outside the object's code. */
bool find_declared_range(struct analyser *analyser, uint64_t address, struct code_range *ret);
/* The same, with unbounded code cut wherever a call leads. */
bool find_code_range(struct analyser *analyser, uint64_t address, struct code_range *ret);

/* Narrows the span to the addresses that have the same range, or that are outside the code too. */
void cut_span_to_range(struct analyser *analyser, uint64_t address, struct span *span);

static inline bool range_holds(const struct code_range *range, uint64_t address)
{
	return address >= range->start && address < range->end;
}
