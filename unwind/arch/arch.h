/* Everything that the unwinder knows about one architecture. A port fills in one descriptor. */
#pragma once

#include <stddef.h>

#include "unwind/arch/instruction.h"
#include "unwind/unspool.h"

/* Enough bytes to hold any call instruction, or any signal trampoline. */
#define CODE_PEEK 16
/*
 * At the end of a throw, the most bytes of code from the first overwriting of a saved register to
 * the final jump. With -fcf-protection, that includes an unrolled loop that pops the shadow stack.
 */
#define LONGEST_THROW_ENDING 384

/* The floating-point or vector registers. */
struct wide_registers {
	const char *const *names;
	/* The DWARF number of the first. */
	uint16_t first;
	uint8_t count;
	uint8_t size;
	/* The callee-saved ones, by index from `first`. Only their low 8 bytes are preserved. */
	uint8_t callee_saved_count;
	uint8_t first_callee_saved;
	/*
	 * Their offset in a signal frame, or 0 if that is not known. It counts from the
	 * trampoline's stack pointer or, if `signal_pointer` is not 0, from the address stored at
	 * sp + signal_pointer.
	 */
	uint16_t signal_offset;
	uint16_t signal_pointer;
};

/* What the bytes around an address show by themselves. */
enum landmark {
	LANDMARK_NONE,
	/* The code before it has ended. */
	LANDMARK_BOUNDARY,
	/* A function begins there. */
	LANDMARK_ENTRY,
};
#define LANDMARK_REACH ((size_t)8)

#define MODE_UNKNOWN UINT8_MAX

struct epilogue_query {
	unspool_read_function *read;
	void *context;
	uint64_t pc;
	bool is_return_address;
	/* Only ARM heeds the rest. The function's mode bits, or MODE_UNKNOWN. */
	uint8_t mode;
	/* Or 0. */
	uint64_t function_end;
	/* May be NULL. A table's rule, which is the answer if the frame proves to be complete. */
	const struct rule *at_calls;
};

struct unspool_arch {
	const char *name;
	uint16_t elf_machine;
	uint8_t word_size;
	bool big_endian;

	uint8_t register_count;
	const char *const *register_names;
	struct wide_registers wide;
	/* The link register's DWARF number if that is not `link`, as on PowerPC. Else 0. */
	uint8_t link_column;
	/* How many bits of a return address lie below its authentication code. 0 if it has none. */
	uint8_t address_bits;
	uint8_t sp;
	uint8_t fp;
	/*
	 * The frame pointer points at a frame record that ends at the CFA:
	 *
	 *	fp + 2 words    CFA
	 *	fp + 1 word     return address
	 *	fp              the caller's frame pointer
	 */
	bool has_frame_records;
	/* The link register, or NO_REGISTER if a call pushes its return address. */
	uint8_t link;
	/* The bits of a code address that only select the instruction set: ARM's Thumb bit. */
	uint8_t mode_bits;
	/* The DWARF number by which expressions read the program counter. */
	uint8_t pc_column;
	/* A mask of registers, without the stack pointer. */
	uint64_t callee_saved;
	/*
	 * The registers that pass an exception to a landing pad. They are not callee-saved, so CFI
	 * that saves them marks a function that ends in __builtin_eh_return.
	 */
	uint64_t exception_registers;
	uint8_t system_call_result;
	/* The system call numbers of clone, whose second argument is the new stack, and clone3. */
	uint16_t clone_calls[2];

	/* How far a call moves the stack pointer, by pushing the return address. */
	uint8_t call_push;
	/* What the ABI requires of the stack pointer at a call, and so of the CFA. */
	uint8_t stack_alignment;

	/* Finds an instruction's length and control flow. False if the bytes are no instruction. */
	bool (*scan)(const uint8_t *code, size_t size, uint64_t address,
		     struct instruction_info *ret);
	/*
	 * These three are NULL if the architecture's code is not analysed. `decoder_create` returns
	 * NULL if memory ran out.
	 */
	void *(*decoder_create)(void);
	void (*decoder_destroy)(void *decoder);
	bool (*decode)(void *decoder, const uint8_t *code, size_t size, uint64_t address,
		       struct instruction *ret);
	/*
	 * May be NULL. Corrects the operations of a direct call whose callee does not behave as
	 * usual, such as one that pops an argument.
	 */
	void (*refine_call)(const uint8_t *callee, size_t size, uint64_t return_address,
			    struct instruction *call);
	/* Whether `code`, which ends at address `end`, ends in a call. */
	bool (*ends_in_call)(const uint8_t *code, size_t size, uint64_t end,
			     struct instruction_info *ret);
	/* May be NULL. Whether `code` ends in the return instruction of a retpoline. */
	bool (*ends_in_thunk)(const uint8_t *code, size_t size);
	/* May be NULL. Whether `code` follows a retpoline's call, which is never returned to. */
	bool (*traps_speculation)(const uint8_t *code, size_t size);
	/* May be NULL. Whether `code` is the end of a throw, which overwrites its own saved
	 * registers. */
	bool (*ends_throw)(const uint8_t *code, size_t size);
	/* May be NULL. `code` is at an aligned address, with LANDMARK_REACH bytes on each side. */
	enum landmark (*landmark)(const uint8_t *code);
	/* May be NULL. If `code` begins a signal trampoline, gives its length and its rule. */
	size_t (*signal_trampoline)(const uint8_t *code, size_t size, struct rule *ret);
	/*
	 * If `code` begins with the standard prologue that sets up a frame pointer, gives its
	 * length. NULL if the architecture's JIT code is not searched for prologues.
	 */
	size_t (*frame_pointer_prologue)(const uint8_t *code, size_t size);
	/*
	 * May be NULL. Infers the rule at one pc from what the code pops on its way to a return. It
	 * finds fewer rules than analysis does. For a host, it must be safe in a signal handler.
	 */
	bool (*rule_from_epilogue)(const struct epilogue_query *query, struct rule *ret);
};

extern const struct unspool_arch arch_x86_64, arch_i386, arch_aarch64, arch_arm, arch_ppc;

const struct unspool_arch *arch_for_elf(uint16_t machine, uint8_t word_size, bool big_endian);

/* From a DWARF column to a register's number in rules. NO_REGISTER if rules do not track it. */
uint8_t arch_register(const struct unspool_arch *arch, uint64_t column);
/* The inverse of arch_register. */
unsigned arch_column(const struct unspool_arch *arch, uint8_t number);

/* The rule at a function's first instruction. */
void rule_init_entry(struct rule *rule, const struct unspool_arch *arch);
/* The rule of a frame-pointer walk, which takes all other registers to be unchanged. */
void rule_init_frame_pointer(struct rule *rule, const struct unspool_arch *arch);
/*
 * The rule of code that is known to have a frame record. The other callee-saved registers count as
 * lost, since where it saves them is not known.
 */
void rule_init_frame_record(struct rule *rule, const struct unspool_arch *arch);
/* Writes text such as "cfa=rsp+16 ra=[cfa-8]". `rule` may be NULL. */
void rule_format(const struct rule *rule, const struct unspool_arch *arch, char *text, size_t size);

static inline uint64_t arch_truncate(const struct unspool_arch *arch, uint64_t value)
{
	return arch->word_size == 8 ? value : (uint32_t)value;
}

/* For lists of register names: TEN_NAMES("r") is "r0" to "r9". */
#define TEN_NAMES(p) p "0", p "1", p "2", p "3", p "4", p "5", p "6", p "7", p "8", p "9"
#define THIRTY_NAMES(p) TEN_NAMES(p), TEN_NAMES(p "1"), TEN_NAMES(p "2")
