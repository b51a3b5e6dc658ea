/* Shared by the parts of the x86-64 and i386 ports. */
#pragma once

#include "unwind/arch/arch.h"

/* In the order of their DWARF numbers on x86-64. */
enum x86_register { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15 };

#define X86_REGISTER_COUNT 16
#define X86_CALLEE_SAVED                                                                 \
	(REGISTER_BIT(RBX) | REGISTER_BIT(RBP) | REGISTER_BIT(R12) | REGISTER_BIT(R13) | \
	 REGISTER_BIT(R14) | REGISTER_BIT(R15))
#define X86_CALLER_SAVED (0xffff & ~X86_CALLEE_SAVED & ~REGISTER_BIT(RSP))

/* The opcode maps, named for their escape bytes. */
enum x86_map { MAP_ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };

/* The fields of one instruction. Finding them needs no knowledge of what it does. */
struct x86_encoding {
	uint8_t length;
	uint8_t map;
	uint8_t opcode;
	uint8_t modrm;
	/* Also filled in from a VEX or EVEX prefix. */
	uint8_t rex;
	/* The extra register operand of a VEX or EVEX instruction. */
	uint8_t vvvv;
	uint8_t immediate_size;
	bool is_vector;
	bool has_repeat_prefix;
};

extern const char *const x86_vector_names[];

/* Splits an instruction into its fields. `word` is 8, or 4 for i386. False if it is invalid. */
bool x86_parse(const uint8_t *code, size_t size, uint8_t word, struct x86_encoding *ret);
void x86_classify(const struct x86_encoding *encoding, const uint8_t *code, uint64_t address,
		  struct instruction_info *ret);
bool x86_scan(const uint8_t *code, size_t size, uint64_t address, struct instruction_info *ret);

bool x86_ends_in_call(uint8_t word, const uint8_t *code, size_t size, uint64_t end,
		      struct instruction_info *ret);

/* mov %rcx, %rsp; pop %rcx; jmp *%rcx */
extern const uint8_t x86_eh_return[6];
bool x86_leads_to_eh_return(const uint8_t *code, size_t size);

bool x86_rule_from_epilogue(const struct epilogue_query *query, struct rule *ret);

/* The decoder's operations use x86-64's register numbers, for i386 too. */
void *x86_decoder_create(uint8_t word);
void x86_decoder_destroy(void *decoder);
/* For an instruction that capstone rejects: marks the general registers that it may write. */
void x86_translate_undecoded(const struct x86_encoding *encoding, struct instruction *out);
bool x86_decode(void *decoder, const uint8_t *code, size_t size, uint64_t address,
		struct instruction *ret);
