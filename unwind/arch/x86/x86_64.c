#include <elf.h>

#include "unwind/arch/x86/x86.h"
#include "unwind/base/reader.h"
#include "unwind/profile/rule.h"

static const char *const register_names[X86_REGISTER_COUNT] = {
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
	"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
};

const char *const x86_vector_names[] = { TEN_NAMES("xmm"), "xmm10", "xmm11", "xmm12",
					 "xmm13",	   "xmm14", "xmm15" };

static bool ends_in_call(const uint8_t *code, size_t size, uint64_t end, struct outline *ret)
{
	return x86_ends_in_call(8, code, size, end, ret);
}

static void *decoder_create(void)
{
	return x86_decoder_create(8);
}

/* __builtin_eh_return: mov %rcx, %rsp; pop %rcx; jmp *%rcx */
static const uint8_t handler_jump[] = { 0x48, 0x89, 0xcc, 0x59, 0xff, 0xe1 };

static bool enters_handler(const uint8_t *code, size_t size, size_t at, struct rule *ret)
{
	const uint8_t *jump = memmem(code, size, handler_jump, sizeof(handler_jump));
	bool has_popped = jump && code + at == jump + 4;

	if (!has_popped && (!jump || code + at != jump + 3))
		return false;
	rule_init(ret, SOURCE_ANALYSIS);
	/* A landing pad is no return address. */
	ret->flags = RULE_SIGNAL_FRAME;
	ret->cfa =
		(struct place){ .kind = PLACE_REGISTER, .base = RSP, .offset = has_popped ? 0 : 8 };
	ret->return_address = has_popped ? (struct place){ .kind = PLACE_REGISTER, .base = RCX }
					 : (struct place){ .kind = PLACE_AT_CFA, .offset = -8 };
	return true;
}

static bool leads_to_handler(const uint8_t *code, size_t size)
{
	const uint8_t *end = memmem(code, size, handler_jump, sizeof(handler_jump));
	struct outline outline;
	unsigned calls = 0;

	for (; end && code < end; code += outline.length) {
		if (!x86_scan(code, (size_t)(end - code), 0, &outline) ||
		    outline.flow == FLOW_RETURN)
			return false;
		calls += is_call(&outline);
	}
	/* The one call is to a hook for debuggers. */
	return end && calls <= 1;
}

static size_t signal_trampoline(const uint8_t *code, size_t size, struct rule *ret)
{
	/* rt_sigreturn, with its number moved to rax or to eax. */
	static const uint8_t long_form[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t short_form[] = { 0xb8, 15, 0, 0, 0, 0x0f, 0x05 };
	/* The order of the kernel's struct sigcontext, which begins 40 bytes into the ucontext. */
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
	.goroutine = R14,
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
	.leads_to_handler = leads_to_handler,
	.enters_handler = enters_handler,
	.signal_trampoline = signal_trampoline,
	.generated_prologue = x86_generated_prologue,
	.interpreter = x86_interpreter,
};
