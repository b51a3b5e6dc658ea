/* The AArch64 descriptor. */
#include "unwind/arch/aarch64.h"

#include <elf.h>

#include "unwind/base/reader.h"
#include "unwind/rules/rule.h"

/*
 * Offsets in the kernel's rt_sigframe, from the trampoline's stack pointer. After the siginfo (128
 * bytes) and the head of the ucontext (176) comes the sigcontext. That has the fault address (8),
 * x0 to x30, sp and pc, and at 288 the fpsimd_context, whose vectors follow a header (16).
 */
#define SIGNAL_REGISTERS (128 + 176 + 8)
#define SIGNAL_VECTORS (128 + 176 + 288 + 16)

static const char *const register_names[] = { THIRTY_NAMES("x"), "x30", "sp" };
static const char *const vector_names[] = { THIRTY_NAMES("v"), "v30", "v31" };

static bool ends_in_call(const uint8_t *code, size_t size, uint64_t end,
			 struct instruction_info *ret)
{
	return size >= 4 && aarch64_scan(code + size - 4, 4, end - 4, ret) && is_call(ret);
}

static size_t signal_trampoline(const uint8_t *code, size_t size, struct rule *ret)
{
	/* mov x8, #rt_sigreturn; svc #0 */
	static const uint8_t wanted[] = { 0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4 };
	struct place place = { .kind = PLACE_AT_REGISTER,
			       .base = AARCH64_SP,
			       .offset = SIGNAL_REGISTERS };

	if (!bytes_begin_with(code, size, wanted, sizeof(wanted)))
		return 0;
	rule_init(ret, SOURCE_ANALYSIS);
	ret->flags = RULE_SIGNAL_FRAME;
	for (uint8_t number = 0; number < AARCH64_SP; number++, place.offset += 8)
		rule_save(ret, number, place);
	ret->cfa = place;
	place.offset += 8;
	ret->return_address = place;
	return sizeof(wanted);
}

/* The decoder has no state, but NULL would mean that memory ran out, so any other pointer does. */
static void *decoder_create(void)
{
	return (void *)register_names;
}

static void decoder_destroy(void *decoder __attribute__((unused)))
{
}

const struct unspool_arch arch_aarch64 = {
	.name = "aarch64",
	.elf_machine = EM_AARCH64,
	.word_size = 8,
	.register_count = 32,
	.register_names = register_names,
	.wide = { vector_names, 64, 32, 16, .callee_saved_count = 8, .first_callee_saved = 8,
		  .signal_offset = SIGNAL_VECTORS },
	.address_bits = 48,
	.sp = AARCH64_SP,
	.fp = AARCH64_FP,
	.link = AARCH64_LINK,
	.pc_column = 32,
	.callee_saved = AARCH64_CALLEE_SAVED,
	.system_call_result = 0,
	.clone_calls = { 220, 435 },
	.stack_alignment = 16,
	.scan = aarch64_scan,
	.decoder_create = decoder_create,
	.decoder_destroy = decoder_destroy,
	.decode = aarch64_decode,
	.ends_in_call = ends_in_call,
	.signal_trampoline = signal_trampoline,
};
