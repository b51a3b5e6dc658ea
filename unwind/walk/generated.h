/* Rules for code that no image holds, from what can be read of it now. */
#pragma once

#include "unwind/walk/site.h"

/* Each returns NULL if it finds no rule. */

/* By its bounds, its runtime's interpreter or its prologue, and failing those, by following it. */
const struct rule *generated_rule(struct site_finder *finder, const struct unspool_space *space,
				  uint64_t pc, bool is_return_address);
const struct rule *generated_rule_by_following(struct site_finder *finder,
					       const struct unspool_space *space, uint64_t pc,
					       bool is_return_address);
