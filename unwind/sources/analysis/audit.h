/*
 * Checks a function's CFI against its instructions, with one cheap scan. Compilers get the CFI of
 * thunks wrong, old ones leave out epilogues, and hand-written CFI can miss any push.
 */
#pragma once

#include "unwind/sources/cfi/table.h"

/* Sets `*ret` to whether some instruction contradicts the table. False if memory ran out. */
bool audit_cfi(const struct fde *fde, struct rule_set *rules, bool *ret);
