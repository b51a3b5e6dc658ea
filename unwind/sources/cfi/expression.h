/* DWARF expressions, as far as call frame information may use them. */
#pragma once

#include "unwind/arch/arch.h"

struct expression_inputs {
	const struct unspool_arch *arch;
	/* Added to the ELF addresses that an expression names. */
	uint64_t bias;
	/* NULL while the CFA itself is being computed. Otherwise the CFA is pushed first. */
	const uint64_t *cfa;
	bool (*read_register)(void *context, uint64_t number, uint64_t *ret);
	bool (*read_memory)(void *context, uint64_t address, size_t size, uint64_t *ret);
	void *context;
};

/* False if the expression is damaged, runs too long, or needs an input that cannot be had. */
bool expression_evaluate(const uint8_t *bytes, size_t size, const struct expression_inputs *inputs,
			 uint64_t *ret);

/*
 * `kind` is PLACE_EXPRESSION or PLACE_AT_EXPRESSION. A lone DW_OP_bregN, or for a value one with
 * DW_OP_deref and perhaps DW_OP_plus_uconst, comes back as PLACE_REGISTER or PLACE_AT_REGISTER.
 */
struct place expression_place(const struct unspool_arch *arch, enum place_kind kind,
			      const uint8_t *bytes, uint32_t size);
