/* Rules from machine code. */
#pragma once

#include "unwind/image/bounds.h"
#include "unwind/profile/profile.h"

/* The caller holds the image's lock, and has created its decoder. NULL if memory ran out. */
struct profile *analyse_range(struct unspool_image *image, const struct code_range *range);

/* Whether no path from `address` returns or leaves its function. Needs the same. */
bool analyse_dead_end(struct unspool_image *image, uint64_t address);

struct code_source {
	const struct unspool_arch *arch;
	void *decoder;
	/* Returns how many of the leading bytes it read. */
	size_t (*read)(void *context, uint64_t address, void *buffer, size_t size);
	void *context;
	/* Then a prologue, and failing all else a jump through a pointer, count as a return does.
	 */
	bool is_generated;
};

/*
 * Finds the rule at `address` without knowing where its function begins, from what the code does
 * on its way to a return. False if it reaches none, or if two ways disagree.
 */
bool follow_to_return(const struct code_source *code, uint64_t address, bool is_after_call,
		      struct rule *ret);
