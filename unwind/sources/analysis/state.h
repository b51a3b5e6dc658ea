/*
 * The abstract state of the data-flow analysis: what is known about the registers and the stack
 * slots before one instruction.
 */
#pragma once

#include "unwind/arch/arch.h"

#define MAX_SLOTS 20
#define DEPTH_UNKNOWN INT32_MIN

enum value_kind {
	VALUE_UNKNOWN,
	/* The number `offset`. */
	VALUE_CONSTANT,
	/* base + offset */
	VALUE_RELATIVE,
	/* What memory held at base + offset when the pass began. */
	VALUE_LOADED,
	/*
	 * An entry, at an unknown index, of the jump table at address `offset`, plus an addend of
	 * offset + base. The addend is 0 when the entry is loaded. For a table of relative entries,
	 * the code then adds the table's address.
	 */
	VALUE_TABLE_ENTRY,
	/* The result of a clone system call, which is 0 in the new thread. */
	VALUE_CLONE_RESULT,
};

/* Symbolic bases: values that are not known, but that others are known relative to. */
enum {
	BASE_CFA,
	BASE_RETURN_ADDRESS,
	/* Plus a register's number: what it held when the pass began. */
	BASE_INITIAL,
	/*
	 * This and higher numbers are anchors. Each names the stack pointer at one instruction that
	 * gives it an unknown value, such as and $-32, %rsp or an alloca, so that slots can still
	 * be tracked relative to it.
	 */
	BASE_ANCHOR = BASE_INITIAL + MAX_REGISTERS,
};

/* No padding, and zero in unused members: values are compared as bytes. */
struct value {
	int64_t offset;
	int32_t base;
	/* For a jump table. 0 if no bounds check of the index was seen. */
	uint16_t entry_count;
	uint8_t entry_size : 4;
	/* On AArch64, an entry may be unsigned, and count instructions. */
	uint8_t entry_shift : 3;
	uint8_t is_entry_unsigned : 1;
	uint8_t kind;
};

struct slot {
	struct value address;
	struct value content;
};

struct state {
	struct value registers[MAX_REGISTERS + 1];
	/*
	 * The registers that the last branch showed to be below `index_limit`, as in a switch's cmp
	 * $7, %eax; ja default. SCRATCH_REGISTER's bit means that the compared value was in memory.
	 */
	uint64_t checked_indexes;
	uint16_t index_limit;
	uint8_t slot_count;
	/* This code has no caller. */
	bool is_root;
	/*
	 * The stack pointer has been below its value at entry, so a frameless jump follows an
	 * epilogue.
	 */
	bool had_frame;
	/* The stack pointer was last set from another register or from memory, to an unknown value.
	 */
	bool has_loaded_sp;
	/* The pass began in mid-function, so a load from an unknown slot gives VALUE_LOADED. */
	bool from_middle;
	/*
	 * The address of the last call on the way here, if its stack was aligned, or else 0. This
	 * is the call that is suspected of not returning if the path is contradicted.
	 */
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
/* Anywhere in a function: each register holds its own BASE_INITIAL. */
void state_init_middle(struct state *state, const struct unspool_arch *arch);

/* Executes an instruction. `anchor` is the new base if it makes the stack pointer unknown. */
void state_apply(struct state *state, const struct unspool_arch *arch,
		 const struct instruction *instruction, int32_t anchor,
		 struct comparison *comparison);
/* Adds what the comparison implies, given that the branch was or was not taken. */
void state_assume(struct state *state, const struct unspool_arch *arch,
		  const struct comparison *comparison, enum condition condition, bool taken);
/*
 * Keeps in `state` only what `other` agrees with. If their stack pointers differ, the new one is
 * based on `anchor`. Returns whether `state` changed.
 */
bool state_meet(struct state *state, const struct state *other, const struct unspool_arch *arch,
		int32_t anchor);

/* The CFA less the stack pointer, or DEPTH_UNKNOWN. */
int32_t state_depth(const struct state *state, const struct unspool_arch *arch);
/* Whether every callee-saved register holds what the caller left in it. */
bool state_is_restored(const struct state *state, const struct unspool_arch *arch);
/* False if the state does not say where the CFA or the return address is. */
bool state_rule(const struct state *state, const struct unspool_arch *arch, struct rule *ret);
/* False once the link register is overwritten, if it was not saved. */
bool state_has_return_address(const struct state *state, const struct unspool_arch *arch);
