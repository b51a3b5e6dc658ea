/* Rules for code that no image holds, such as JIT code, from its bytes as they are now. */
#pragma once

#include "unwind/walk/runtime.h"

/*
 * Tries in turn: analysis within the bounds that the find_procedure accessor gives, the runtimes'
 * interpreters, a search backwards for a prologue, and following the code to a return.
 */
struct site generated_site(const struct site_query *query);
/* The rule that the code implies on its way from `pc` to a return, or NULL. */
struct site generated_site_by_following(struct site_finder *finder,
					const struct unspool_space *space, uint64_t pc,
					bool is_return_address);
