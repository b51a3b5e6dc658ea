/*
 * Checks a function's CFI against its instructions, with one cheap scan. Compilers get the CFI of
 * thunks wrong, old ones leave out epilogues, and hand-written CFI can miss any push.
 */
#pragma once

#include "unwind/sources/analysis/analyser.h"

/*
 * Sets `*ret` to the function's corrected profile, or to NULL if no instruction contradicts the
 * table. `span` is narrowed to where that answer holds. False if memory ran out.
 */
bool audit_cfi(struct analyser *analyser, const struct fde *fde, uint64_t address,
	       struct rule_set *rules, struct span *span, struct profile **ret);
