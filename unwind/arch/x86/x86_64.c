/* The x86-64 descriptor. */
#include <elf.h>

#include "unwind/arch/x86/retpoline.h"
#include "unwind/base/reader.h"
#include "unwind/rules/rule.h"

static const char *const register_names[X86_REGISTER_COUNT] = {
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
	"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
};

const char *const x86_vector_names[] = { TEN_NAMES("xmm"), "xmm10", "xmm11", "xmm12",
					 "xmm13",	   "xmm14", "xmm15" };

static bool ends_in_call(const uint8_t *code, size_t size, uint64_t end,
			 struct instruction_info *ret)
{
	return x86_ends_in_call(8, code, size, end, ret);
}

static void *decoder_create(void)
{
	return x86_decoder_create(8);
}

static size_t frame_pointer_prologue(const uint8_t *bytes, size_t size)
{
	struct reader code = reader_over(bytes, size, false);

	/* push %rbp; mov %rsp, %rbp. The move has two encodings. */
	return READER_MATCH(&code, 0x55, 0x48, 0x89, 0xe5) ||
			       READER_MATCH(&code, 0x55, 0x48, 0x8b, 0xec)
		       ? 4
		       : 0;
}

static bool traps_speculation(const uint8_t *bytes, size_t size)
{
	struct reader code = reader_over(bytes, size, false);

	/* pause; lfence; jmp */
	return READER_MATCH(&code, 0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb);
}

static enum landmark landmark(const uint8_t *code)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa }, traps[] = { 0xcc, 0xcc, 0xcc };
	size_t skipped = memcmp(code, endbr64, sizeof(endbr64)) == 0 ? sizeof(endbr64) : 0;
	/* A prologue after a conditional branch was shrink-wrapped, and its function began earlier.
	 */
	bool follows_branch =
		(code[-2] & 0xf0) == 0x70 || (code[-6] == 0x0f && (code[-5] & 0xf0) == 0x80);

	if (frame_pointer_prologue(code + skipped, LANDMARK_REACH - skipped) &&
	    (!follows_branch || code[-1] == 0xcc))
		return LANDMARK_ENTRY;
	/* lld fills the space between functions with int3. */
	return memcmp(code - sizeof(traps), traps, sizeof(traps)) == 0 && code[0] != 0xcc
		       ? LANDMARK_BOUNDARY
		       : LANDMARK_NONE;
}

static size_t signal_trampoline(const uint8_t *code, size_t size, struct rule *ret)
{
	/* mov $__NR_rt_sigreturn, %rax (or %eax); syscall */
	static const uint8_t long_form[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t short_form[] = { 0xb8, 15, 0, 0, 0, 0x0f, 0x05 };
	/*
	 * The stack pointer is at the ucontext. Its sigcontext begins 40 bytes in, with these
	 * registers, then rsp and rip.
	 */
	static const uint8_t saved[] = { R8,  R9,  R10, R11, R12, R13, R14, R15,
					 RDI, RSI, RBP, RBX, RDX, RAX, RCX };
	struct place place = { .kind = PLACE_AT_REGISTER, .base = RSP, .offset = 40 };
	bool is_long = bytes_begin_with(code, size, long_form, sizeof(long_form));

	if (!is_long && !bytes_begin_with(code, size, short_form, sizeof(short_form)))
		return 0;
	rule_init(ret, SOURCE_ANALYSIS);
	ret->flags = RULE_SIGNAL_FRAME;
	for (size_t i = 0; i < sizeof(saved); i++, place.offset += 8)
		rule_save(ret, saved[i], place);
	ret->cfa = place;
	place.offset += 8;
	ret->return_address = place;
	return is_long ? sizeof(long_form) : sizeof(short_form);
}

const struct unspool_arch arch_x86_64 = {
	.name = "x86_64",
	.elf_machine = EM_X86_64,
	.word_size = 8,
	.register_count = X86_REGISTER_COUNT,
	.register_names = register_names,
	.wide = { x86_vector_names, 17, 16, 16, .signal_offset = 160, .signal_pointer = 224 },
	.sp = RSP,
	.fp = RBP,
	.has_frame_records = true,
	.link = NO_REGISTER,
	.pc_column = 16,
	.callee_saved = X86_CALLEE_SAVED,
	.exception_registers = REGISTER_BIT(RAX) | REGISTER_BIT(RDX),
	.system_call_result = RAX,
	.clone_calls = { 56, 435 },
	.call_push = 8,
	.stack_alignment = 16,
	.scan = x86_scan,
	.decoder_create = decoder_create,
	.decoder_destroy = x86_decoder_destroy,
	.decode = x86_decode,
	.ends_in_call = ends_in_call,
	.landmark = landmark,
	.ends_in_thunk = x86_ends_in_thunk,
	.traps_speculation = traps_speculation,
	.ends_throw = x86_leads_to_eh_return,
	.signal_trampoline = signal_trampoline,
	.frame_pointer_prologue = frame_pointer_prologue,
	.rule_from_epilogue = x86_rule_from_epilogue,
};
