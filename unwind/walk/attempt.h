/* Applies one rule to a frame, and checks the caller that it gives. */
#pragma once

#include "unwind/walk/cursor.h"

/* One try at leaving the cursor's frame by some rule. */
struct attempt {
	struct cursor *cursor;
	const struct unspool_arch *arch;
	const struct frame *callee;
	struct frame caller;
	uint64_t cfa;
	/* Why the last read failed. */
	enum unspool_stop stop;
};

/* Fills in `caller`. False, with the reason in `stop`, if there is none that can be true. */
bool attempt_rule(struct attempt *attempt, const struct rule *rule);
/* The same, for a rule that leads to another stack, from a frame whose stack pointer was `sp`. */
bool attempt_rule_from(struct attempt *attempt, const struct rule *rule, uint64_t sp);
bool attempt_read_word(struct attempt *attempt, uint64_t address, uint64_t *ret);

static inline bool attempt_fail(struct attempt *attempt, enum unspool_stop stop)
{
	attempt->stop = stop;
	return false;
}
