/*
 * Checks one row of CFI against the few instructions that follow an address, which mostly spares
 * the audit of the whole function.
 */
#pragma once

#include "unwind/sources/cfi/table.h"

/* One row of an FDE's table, at one address. */
struct cfi_spot {
	const struct fde *fde;
	uint64_t address;
	const struct rule *rule;
	uint64_t row_end;
};

/*
 * Exceptions depend on the CFI at calls, so it is doubted there only if it implies a misaligned
 * stack.
 */
static inline bool is_sound_at_call(const struct rule *rule, const struct unspool_arch *arch)
{
	return rule->cfa.kind != PLACE_REGISTER || rule->cfa.base != arch->sp ||
	       !arch->stack_alignment || rule->cfa.offset % arch->stack_alignment == 0;
}

/*
 * Whether the code leads from the spot to a call or a return at which the rule, with the pushes and
 * pops on the way, is known to be right. False proves nothing.
 */
bool spot_check(const struct cfi_spot *spot, unspool_read_function *read, void *context);
