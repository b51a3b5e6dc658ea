/* What is known about registers and stack slots before one instruction. */
#pragma once

#include "unwind/arch/arch.h"

#define MAX_SLOTS 20
#define DEPTH_UNKNOWN INT32_MIN

enum value_kind {
	VALUE_UNKNOWN,
	/* offset */
	VALUE_CONSTANT,
	/* base + offset */
	VALUE_RELATIVE,
	/* What memory held at base + offset when the pass began. */
	VALUE_LOADED,
	/* Some entry of the table at `offset`, added to the address offset + base. */
	VALUE_TABLE_ENTRY,
	/* 0 in the new thread. */
	VALUE_CLONE_RESULT,
};

/* The unknowns that relative values are counted from. */
enum {
	BASE_CFA,
	BASE_RETURN_ADDRESS,
	/* Plus a register's number: what it held when the pass began. */
	BASE_INITIAL,
	/* And above: a stack pointer that took an unknown value at some place in the code. */
	BASE_ANCHOR = BASE_INITIAL + MAX_REGISTERS,
};

/* No padding, and zero in unused members: values are compared as bytes. */
struct value {
	int64_t offset;
	int32_t base;
	/* Of a table. 0 if no check of the index was seen. */
	uint16_t entry_count;
	uint8_t entry_size;
	uint8_t kind;
};

struct slot {
	struct value address;
	struct value content;
};

struct state {
	struct value registers[MAX_REGISTERS + 1];
	/* The last branch found these registers below the limit. The scratch one stands for memory.
	 */
	uint64_t checked_indexes;
	uint16_t index_limit;
	uint8_t slot_count;
	/* This code has no caller. */
	bool is_root;
	/* The stack pointer has been below its value at entry. */
	bool had_frame;
	/* The pass began in mid-function, so slots that it has not seen are worth naming. */
	bool from_middle;
	/* The address of the last call on the way here, if it was made with an aligned stack. */
	uint64_t last_call;
	struct slot slots[MAX_SLOTS];
};

/* The operands of the comparison that the next branch tests. */
struct comparison {
	struct value left;
	struct value right;
	uint8_t left_register;
	uint8_t right_register;
};

#define NO_COMPARISON \
	((struct comparison){ .left_register = NO_REGISTER, .right_register = NO_REGISTER })

static inline struct value value_relative(int32_t base, int64_t offset)
{
	return (struct value){ .kind = VALUE_RELATIVE, .base = base, .offset = offset };
}

static inline bool value_equal(struct value a, struct value b)
{
	return __builtin_memcmp(&a, &b, sizeof(a)) == 0;
}

static inline bool value_is_from(struct value value, int32_t base)
{
	return value.kind == VALUE_RELATIVE && value.base == base;
}

/* At a function's first instruction, with `extra` bytes pushed beyond the return address. */
void state_init_entry(struct state *state, const struct unspool_arch *arch, int32_t extra);
/* Anywhere in a function, with every register an unknown of its own. */
void state_init_middle(struct state *state, const struct unspool_arch *arch);

/* `anchor` names the stack pointer if this instruction gives it an unknown value. */
void state_apply(struct state *state, const struct unspool_arch *arch,
		 const struct instruction *instruction, int32_t anchor,
		 struct comparison *comparison);
/* Adds what follows from a branch going one way. */
void state_assume(struct state *state, const struct unspool_arch *arch,
		  const struct comparison *comparison, enum condition condition, bool taken);
/* Keeps in `state` only what `other` agrees with. Returns whether that changed it. */
bool state_meet(struct state *state, const struct state *other, const struct unspool_arch *arch,
		int32_t anchor);

/* The CFA less the stack pointer, or DEPTH_UNKNOWN. */
int32_t state_depth(const struct state *state, const struct unspool_arch *arch);
/* Whether every callee-saved register holds what the caller left in it. */
bool state_is_restored(const struct state *state, const struct unspool_arch *arch);
/* False if the state does not say where the CFA or the return address is. */
bool state_rule(const struct state *state, const struct unspool_arch *arch, struct rule *ret);
