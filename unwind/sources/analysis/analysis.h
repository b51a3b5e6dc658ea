/* Rules from machine code. */
#pragma once

#include "unwind/rules/profile.h"
#include "unwind/sources/analysis/bounds.h"

/* The profile of the range around `address`, or NULL outside the code. False if memory ran out. */
bool analyse_function(struct analyser *analyser, uint64_t address, struct rule_set *rules,
		      struct profile **ret);
/* Whether no path from `address` returns or leaves its function. */
bool analyse_dead_end(struct analyser *analyser, uint64_t address);

struct code_source {
	const struct unspool_arch *arch;
	void *decoder;
	/* Returns how many of the leading bytes it read. */
	size_t (*read)(void *context, uint64_t address, void *buffer, size_t size);
	void *context;
	/*
	 * Only for generated code, where one routine jumps into the next: whether `code` begins a
	 * prologue. Reaching one counts as a return. So does a jump through a pointer, as a last
	 * resort.
	 */
	bool (*is_prologue)(const struct unspool_arch *arch, const uint8_t *code, size_t size);
};

/*
 * Finds the rule at `address` without knowing where its function begins, from what the code does
 * on its way to a return. False if it reaches none, or if two ways disagree.
 */
bool follow_to_return(const struct code_source *code, uint64_t address, bool is_after_call,
		      struct rule *ret);
