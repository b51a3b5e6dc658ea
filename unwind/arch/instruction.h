/* Machine instructions, reduced to what matters for a frame. Nothing here names an architecture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "unwind/rules/rule.h"

#define MAX_INSTRUCTION_LENGTH 15
/* How far a decoder may look ahead. */
#define DECODE_WINDOW 24
#define MAX_OPERATIONS 4

/* Holds a value between the operations of one instruction. */
#define SCRATCH_REGISTER MAX_REGISTERS

enum flow_kind {
	FLOW_NEXT,
	FLOW_BRANCH,
	FLOW_JUMP,
	/* To the value that the operations leave in SCRATCH_REGISTER. */
	FLOW_JUMP_INDIRECT,
	FLOW_CALL,
	FLOW_CALL_INDIRECT,
	FLOW_RETURN,
	FLOW_TRAP,
};

/* When a branch is taken. Orderings are unsigned. */
enum condition {
	CONDITION_OTHER,
	CONDITION_EQUAL,
	CONDITION_NOT_EQUAL,
	CONDITION_ABOVE,
	CONDITION_ABOVE_OR_EQUAL,
	CONDITION_BELOW,
	CONDITION_BELOW_OR_EQUAL,
};

/* What a cheap scan learns. */
struct outline {
	/* Of a direct branch, jump or call. */
	uint64_t target;
	uint8_t length;
	uint8_t flow;
	uint8_t condition;
	/* Of the kind that assemblers put between functions and before loops. */
	bool is_padding;
	/* 1 if it pushes a register, and -1 if it pops one. */
	int8_t pushes;
};

/* In each, a register that is NO_REGISTER counts as 0 unless said otherwise. */
enum operation_kind {
	/* value = base + index + constant */
	OPERATION_ADD,
	/* value = base - index */
	OPERATION_SUBTRACT,
	/* value = the low bytes of base */
	OPERATION_WIDEN,
	/* value = base, with the constant as its low byte */
	OPERATION_SET_BYTE,
	/* value = `size` bytes at base + index * scale + constant */
	OPERATION_LOAD,
	/* `size` bytes at base + constant = value; NO_REGISTER stores something unknown. */
	OPERATION_STORE,
	/* Compares value (NO_REGISTER: something unknown) with base + constant. */
	OPERATION_COMPARE,
	/* value = the result of system call number `value`, whose second argument is in base. */
	OPERATION_SYSTEM_CALL,
};

struct operation {
	int64_t constant;
	uint8_t kind;
	uint8_t value;
	uint8_t base;
	uint8_t index;
	uint8_t scale;
	uint8_t size;
};

/* A call stands for the whole of the callee. A return leaves the stack pointer as it found it. */
struct instruction {
	struct outline outline;
	/* Registers that hold something unknown after the operations. */
	uint64_t clobbers;
	/* Whether the result of an earlier comparison survives. */
	bool keeps_condition;
	uint8_t operation_count;
	struct operation operations[MAX_OPERATIONS];
};

static inline bool is_call(const struct outline *outline)
{
	return outline->flow == FLOW_CALL || outline->flow == FLOW_CALL_INDIRECT;
}

/* Whether it goes on to the next instruction without the help of a callee. */
static inline bool runs_on(const struct outline *outline)
{
	return outline->flow == FLOW_NEXT || outline->flow == FLOW_BRANCH;
}
