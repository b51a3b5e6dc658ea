/* Machine instructions, reduced to what matters for a frame. Nothing here names an architecture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "unwind/rules/rule.h"

#define MAX_INSTRUCTION_LENGTH 15
/* How many bytes to give a decoder, which may peek at the next instruction. */
#define DECODE_WINDOW 32
#define MAX_OPERATIONS 4

/* Holds a value between the operations of one instruction. */
#define SCRATCH_REGISTER MAX_REGISTERS

enum flow_kind {
	FLOW_NEXT,
	/* A conditional, direct jump. */
	FLOW_BRANCH,
	FLOW_JUMP,
	/* The target is the value that the operations leave in SCRATCH_REGISTER. */
	FLOW_JUMP_INDIRECT,
	FLOW_CALL,
	FLOW_CALL_INDIRECT,
	FLOW_RETURN,
	/* Execution does not go on: ud2, int3, hlt and the like. */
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

/* An instruction's length and control flow, which need no decoding of its operands. */
struct instruction_info {
	/* The destination of a direct branch, jump or call. */
	uint64_t target;
	uint8_t length;
	uint8_t flow;
	uint8_t condition;
	/* A nop or other filler, as assemblers put between functions and before loops. */
	bool is_padding;
	/* 1 if it pushes a register, and -1 if it pops one. */
	int8_t pushes;
	/* It stands for a whole sequence whose calls and returns are not real ones: a retpoline. */
	bool is_thunk : 1;
	/* It reloads the caller's frame pointer, as leave does. */
	bool pops_frame_pointer : 1;
	/* It copies a register or a word of memory into the stack pointer. */
	bool loads_stack_pointer : 1;
	/* By how many bytes it lowers the stack pointer, where a scan can tell. Otherwise 0. */
	int16_t stack_growth;
};

/*
 * What an instruction does to registers and memory. `value`, `base` and `index` are register
 * numbers, and NO_REGISTER reads as 0 unless said otherwise.
 */
enum operation_kind {
	/* value = base + index + constant */
	OPERATION_ADD,
	/* value = base - index */
	OPERATION_SUBTRACT,
	/* value = the low bytes of base, zero- or sign-extended */
	OPERATION_WIDEN,
	/* value = base << constant, once its low `size` bytes are sign-extended. With size 0, none
	   are. */
	OPERATION_SCALE,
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

/*
 * A call has the effect of the whole callee: it clobbers the caller-saved registers, and pushes
 * nothing. A return does not pop its return address.
 */
struct instruction {
	struct instruction_info info;
	/* Registers that hold something unknown after the operations. */
	uint64_t clobbers;
	/* Whether the flags from an earlier comparison survive. */
	bool keeps_condition;
	uint8_t operation_count;
	struct operation operations[MAX_OPERATIONS];
};

static inline bool is_call(const struct instruction_info *info)
{
	return info->flow == FLOW_CALL || info->flow == FLOW_CALL_INDIRECT;
}

/* Whether the next instruction can follow directly. False for a call, which may never return. */
static inline bool falls_through(const struct instruction_info *info)
{
	return info->flow == FLOW_NEXT || info->flow == FLOW_BRANCH;
}
