/*
 * Fallback steps for a frame that has no working rule. The code alone does not justify them, so
 * each checks its result against the contents of the stack.
 */
#pragma once

#include "unwind/walk/attempt.h"

/*
 * For JIT code, tries following the code and a frameless stub. Then tries the frame pointer, and
 * for code in an image, the runtimes' guesses.
 */
bool step_by_guess(struct attempt *attempt);

/* Checks that the runtimes use too. */

/* Looks up the word in a stack slot as a return address. SITE_UNMAPPED if it points at no code. */
struct site site_in_slot(struct attempt *attempt, uint64_t slot);
/* Whether it is certain that no slot from `start` up to `end` holds a return address. */
bool lacks_return_address(struct attempt *attempt, uint64_t start, uint64_t end);
/* Whether the rule, which may be NULL, says that only the return address is pushed. */
bool rule_is_frameless(const struct rule *rule, const struct unspool_arch *arch);
/*
 * Whether the frame was interrupted in code that goes on to return, or to jump away, with the stack
 * pointer as it is now.
 */
bool returns_without_popping(const struct attempt *attempt);

/*
 * The rules of JIT code are inferred, and the code may have been rewritten since the sample. A
 * return address whose call went elsewhere is stale, or belongs to a frame further out.
 */
bool has_plausible_caller(struct attempt *attempt);
