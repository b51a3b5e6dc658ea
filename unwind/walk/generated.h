/* Rules for code that no image holds, such as a JIT compiler's, from what can be read of it now. */
#pragma once

#include "unwind/walk/runtime.h"

/* Tries the function's bounds, the runtimes' interpreters and prologues, then following the code.
 */
struct site generated_site(const struct site_query *query);
/* The rule that the code implies on its way from `pc` to a return, or NULL. */
const struct rule *generated_rule_by_following(struct site_finder *finder,
					       const struct unspool_space *space, uint64_t pc,
					       bool is_return_address);
