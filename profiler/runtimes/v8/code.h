/* The machine code that V8 has generated, found by an address in it. */
#pragma once

#include "profiler/runtimes/v8/functions.h"

enum code_kind { CODE_OTHER, CODE_REGEXP, CODE_BASELINE, CODE_OPTIMISED };

struct code {
	struct fact fact;
	enum code_kind kind;
	uint64_t start;
	/* For optimised code, its source positions. For baseline code, each bytecode's size in it.
	 */
	GBytes *table;

	/* For baseline code: its BytecodeArray, and a copy of the bytecodes. */
	uint64_t bytecode_array;
	GBytes *bytecodes;

	/* For optimised code: its SharedFunctionInfo, its own function, and then one for each
	 * inlining. */
	uint64_t shared;
	GArray *functions;
	/* For each inlining, where it was called from. */
	GBytes *inlinings;
	/* Where the calls of the deoptimiser begin, and for each, the offset that it stands for. */
	int64_t exits_start;
	GArray *exits;
};

extern const struct fact_kind code_facts;

/* `pc` lies inside an instruction of baseline code. Returns -1 if its bytecode is not known. */
int64_t code_bytecode_offset(const struct v8 *v8, const struct code *code, uint64_t pc);
/* For optimised code, with the functions that are inlined at `pc`. */
uint32_t code_label(struct v8 *v8, const struct code *code, uint64_t pc, bool is_return_address);
