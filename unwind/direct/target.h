/*
 * A direct walk reads a live target in place, a word at a time, and finds each rule as it goes. It
 * neither allocates nor locks, so it is safe in a signal handler if its target is.
 */
#pragma once

#include "unwind/direct/brief.h"

struct direct_target {
	const struct unspool_arch *arch;
	/* May be NULL. */
	struct brief_cache *cache;
	/* Code that cannot be read may still exist, as JIT code does for a reader of a recording.
	 */
	bool may_lack_code;
	size_t misses;

	bool (*read_word)(struct direct_target *target, uint64_t address, uint64_t *ret);
	/* For HELD_IN_THREAD. */
	bool (*read_register)(struct direct_target *target, uint8_t number, uint64_t *ret);
	/* Its context is the target. */
	unspool_read_function *read_code;
	/* A number that changes when the code at the address does. 0 if there can be none. */
	uint64_t (*salt)(struct direct_target *target, uint64_t address);
	/*
	 * From tables. The rule's expressions last until the next call. `start_ret` gets the start
	 * of the function, or 0.
	 */
	bool (*find_rule)(struct direct_target *target, uint64_t address, struct rule *ret,
			  uint64_t *start_ret);
};

/* The rule for leaving a frame: a trampoline's, one from tables or one from the code. */
bool direct_rule(struct direct_target *target, uint64_t pc, bool is_return_address,
		 struct rule *ret);
bool direct_rule_from_code(struct direct_target *target, uint64_t pc, bool is_return_address,
			   struct rule *ret);
union brief direct_brief(struct direct_target *target, uint64_t pc, bool is_return_address,
			 struct rule *scratch);
bool direct_follows_call(struct direct_target *target, uint64_t pc);
