/* Everything that the unwinder knows about one architecture. A port fills in one descriptor. */
#pragma once

#include <stddef.h>

#include "unwind/arch/instruction.h"
#include "unwind/unspool.h"

/* Enough bytes to hold any call instruction, or any signal trampoline. */
#define CODE_PEEK 16

/* The floating-point or vector registers. */
struct wide_registers {
	const char *const *names;
	/* A DWARF number. */
	uint16_t first;
	uint8_t count;
	uint8_t size;
	/* A callee keeps 8 bytes of so many of them, from this one on. */
	uint8_t kept_count;
	uint8_t first_kept;
	/* Where a signal frame holds them, or 0: from its stack pointer, or from a pointer there.
	 */
	uint16_t signal_offset;
	uint16_t signal_pointer;
};

struct unspool_arch {
	const char *name;
	uint16_t elf_machine;
	uint8_t word_size;
	bool big_endian;

	uint8_t register_count;
	const char *const *register_names;
	struct wide_registers wide;
	/* The DWARF number of `link`, if it is not the same. */
	uint8_t link_column;
	/* How many low bits of a return address are no signature. 0 for all. */
	uint8_t address_bits;
	uint8_t sp;
	uint8_t fp;
	/* The frame pointer points at the caller's, with the return address above it. */
	bool has_frame_records;
	/* Where a call leaves its return address, or NO_REGISTER if it pushes it. */
	uint8_t link;
	/* The bits of a code address that only say which instruction set it is in. */
	uint8_t mode_bits;
	/* The DWARF number by which expressions read the program counter. */
	uint8_t pc_column;
	/* Without the stack pointer. */
	uint64_t callee_saved;
	/* They pass an exception to its handler, so only the unwinder of a throw saves them. */
	uint64_t exception_registers;
	uint8_t system_call_result;
	/* System calls that can start a thread, the first with the new stack as second argument. */
	uint16_t clone_calls[2];

	/* How far a call moves the stack pointer, by pushing the return address. */
	uint8_t call_push;
	/* Of the stack pointer at a call. */
	uint8_t stack_alignment;

	/* False if the bytes are no instruction. */
	bool (*scan)(const uint8_t *code, size_t size, uint64_t address, struct outline *ret);
	/* NULL if memory ran out. The three are NULL if code is not analysed. */
	void *(*decoder_create)(void);
	void (*decoder_destroy)(void *decoder);
	bool (*decode)(void *decoder, const uint8_t *code, size_t size, uint64_t address,
		       struct instruction *ret);
	/* May be NULL. Corrects a call by what its callee's code shows. */
	void (*refine_call)(const uint8_t *callee, size_t size, uint64_t return_address,
			    struct instruction *call);
	/* Whether `code`, which ends at address `end`, ends in a call. */
	bool (*ends_in_call)(const uint8_t *code, size_t size, uint64_t end, struct outline *ret);
	/* May be NULL. If `code` begins a signal trampoline, gives its length and its rule. */
	size_t (*signal_trampoline)(const uint8_t *code, size_t size, struct rule *ret);
	/*
	 * If `code` begins with the ABI's prologue, which links a frame pointer, gives its length.
	 * NULL where generated code is not searched for prologues.
	 */
	size_t (*linking_prologue)(const uint8_t *code, size_t size);
};

extern const struct unspool_arch arch_x86_64, arch_i386, arch_aarch64, arch_arm, arch_ppc;

const struct unspool_arch *arch_for_elf(uint16_t machine, uint8_t word_size, bool big_endian);

/* From a DWARF number to a register's number in rules. NO_REGISTER if they do not follow it. */
uint8_t arch_register(const struct unspool_arch *arch, uint64_t column);
/* And back. */
unsigned arch_column(const struct unspool_arch *arch, uint8_t number);

/* The rule at a function's first instruction. */
void rule_init_entry(struct rule *rule, const struct unspool_arch *arch);
/* The rule of a frame-pointer walk, which takes all other registers to be unchanged. */
void rule_init_frame_pointer(struct rule *rule, const struct unspool_arch *arch);
/* The rule of code that is known to keep a frame pointer, but not where it saves other registers.
 */
void rule_init_linked_frame(struct rule *rule, const struct unspool_arch *arch);
/* `rule` may be NULL. */
void rule_format(const struct rule *rule, const struct unspool_arch *arch, char *text, size_t size);

static inline uint64_t arch_truncate(const struct unspool_arch *arch, uint64_t value)
{
	return arch->word_size == 8 ? value : (uint32_t)value;
}

/* For a list of names. */
#define TEN_NAMES(p) p "0", p "1", p "2", p "3", p "4", p "5", p "6", p "7", p "8", p "9"
#define THIRTY_NAMES(p) TEN_NAMES(p), TEN_NAMES(p "1"), TEN_NAMES(p "2")
