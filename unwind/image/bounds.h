/* Divides an image's code into the ranges that are analysed one at a time. */
#pragma once

#include "unwind/unspool.h"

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

/* As the tables and symbols have it. False outside the image's code. */
bool image_declared_range(struct unspool_image *image, uint64_t address, struct code_range *ret);
/* The same, with unbounded code cut wherever a call leads. */
bool image_code_range(struct unspool_image *image, uint64_t address, struct code_range *ret);

static inline bool range_holds(const struct code_range *range, uint64_t address)
{
	return address >= range->start && address < range->end;
}
