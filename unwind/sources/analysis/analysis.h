/*
 * Rules from machine code, for functions whose unwind tables are missing or wrong.
 *
 *	bounds.h      divides an object's code into ranges, each about one function
 *	code_map.h    finds the calls and jumps between ranges
 *	graph.h       decodes instructions as they are reached
 *	state.h       tracks registers and stack slots across one instruction
 *	flow.h        runs one data-flow pass over the graph
 *	range.c       chooses where passes start, and collects a range's rows
 *	follow.c      needs no bounds, and runs forward to a return instead
 *
 * A frame's depth is the CFA less the stack pointer. Code is frameless where nothing but the return
 * address is pushed.
 */
#pragma once

#include "unwind/rules/profile.h"
#include "unwind/sources/analysis/bounds.h"

/* The profile of the range around `address`, or NULL outside the code. False if memory ran out. */
bool analyse_function(struct analyser *analyser, uint64_t address, struct rule_set *rules,
		      struct profile **ret);
/*
 * Whether the code from `address` makes a call and reaches no return instruction, like the routine
 * that a fiber returns to. Tail calls are not followed.
 */
bool analyse_never_returns(struct analyser *analyser, uint64_t address);

/* Where follow_to_return gets its instructions. */
struct code_source {
	const struct unspool_arch *arch;
	void *decoder;
	/* Returns how many of the leading bytes it read. */
	size_t (*read)(void *context, uint64_t address, void *buffer, size_t size);
	void *context;
	/*
	 * Set only for JIT code, where one routine jumps into the next: whether `code` begins a
	 * prologue. Reaching one counts as a return, since the stack is then as at a function's
	 * entry. So does an indirect jump, as a last resort.
	 */
	bool (*is_prologue)(const struct unspool_arch *arch, const uint8_t *code, size_t size);
};

enum follow_start {
	FOLLOW_INTERRUPTED,
	FOLLOW_AFTER_CALL,
	/* The code has loaded another context's stack pointer, and may resume it by an indirect
	   jump. */
	FOLLOW_AFTER_SWITCH,
};

/*
 * Finds the rule at `address` without knowing where its function begins, from what the code pops on
 * its way to a return. False if it reaches none, or if two paths disagree. `end_ret` may be NULL.
 * It gets the address at which the first path to return ended.
 */
bool follow_to_return(const struct code_source *code, uint64_t address, enum follow_start start,
		      struct rule *ret, uint64_t *end_ret);
