/* Applies one rule to a frame, and checks the caller that it gives. */
#pragma once

#include "unwind/walk/cursor.h"

/*
 * One try at stepping from the cursor's frame to its caller. The cursor moves only if it succeeds,
 * so another rule can be tried after a failure.
 */
struct attempt {
	struct cursor *cursor;
	const struct unspool_arch *arch;
	const struct frame *callee;
	struct frame caller;
	uint64_t cfa;
	/* The address of the last read that failed, or 0. */
	uint64_t unreadable;
	/* Why the attempt, or its last read, failed. */
	enum unspool_stop stop;
};

/* Fills in `caller`. False, with the reason in `stop`, at a root or for an implausible caller. */
bool attempt_rule(struct attempt *attempt, const struct rule *rule);
/* The same, but as if the callee's stack pointer were `sp`: for a function that switched stacks. */
bool attempt_rule_from(struct attempt *attempt, const struct rule *rule, uint64_t sp);
bool attempt_read_word(struct attempt *attempt, uint64_t address, uint64_t *ret);

static inline bool attempt_fail(struct attempt *attempt, enum unspool_stop stop)
{
	attempt->stop = stop;
	return false;
}
