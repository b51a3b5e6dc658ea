/*
 * Steps for a frame that has no working rule. The code alone does not justify them, so each must
 * find its proof on the stack.
 */
#pragma once

#include "unwind/walk/attempt.h"

bool step_by_guess(struct attempt *attempt);

/* Evidence, which the runtimes use too. */

/* What the word in a stack slot would be as a return address. SITE_UNMAPPED if it is none. */
struct site site_in_slot(struct attempt *attempt, uint64_t slot);
/* Whether it is certain that no slot from `start` up to `end` holds a return address. */
bool lacks_return_address(struct attempt *attempt, uint64_t start, uint64_t end);
/* Whether the rule, which may be NULL, is that of code with nothing but its return address pushed.
 */
bool rule_is_frameless(const struct rule *rule, const struct unspool_arch *arch);
/* Whether the interrupted code goes on to return or jump away with the stack pointer as it is now.
 */
bool returns_without_popping(const struct attempt *attempt);
