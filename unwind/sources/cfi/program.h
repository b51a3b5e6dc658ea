/* Runs the call frame instructions of an FDE. */
#pragma once

#include "unwind/rules/profile.h"
#include "unwind/sources/cfi/table.h"

/* From a damaged instruction on, the rows have no rule. NULL if memory ran out. */
struct profile *cfi_build_profile(const struct fde *fde, struct rule_set *rules);
/*
 * One row alone, and where it ends. This allocates nothing, and costs a fraction of the whole
 * profile. False if the row has no rule.
 */
bool cfi_rule_at(const struct fde *fde, uint64_t address, struct rule *ret, uint64_t *end_ret);

/*
 * From DW_CFA_GNU_args_size: from `start` on, `size` bytes of arguments are pushed, which a landing
 * pad expects to be gone.
 */
struct argument_row {
	uint64_t start;
	uint64_t size;
};

struct argument_rows {
	VECTOR(struct argument_row) rows;
};

/* Appends the function's rows, in order. */
void cfi_read_argument_rows(const struct fde *fde, struct argument_rows *ret);
/* The same for one address, without allocating. */
uint64_t cfi_argument_size_at(const struct fde *fde, uint64_t address);
