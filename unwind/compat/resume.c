/* Saves a thread's registers, and makes it go on in an outer frame. */
#include "unwind/compat/compat.h"

_Static_assert(offsetof(ucontext_t, uc_mcontext.gregs) == 40 && REG_R8 == 0 && REG_RIP == 16,
	       "the assembly below has these offsets");

/*
 * unw_getcontext is getcontext without the system call and the floating-point state.
 *
 * jump_to_context loads all else before the stack pointer, since a signal may overwrite the context
 * once it lies below that. It leaves the pc in r11, which no call preserves.
 */
__asm__(".pushsection .text\n"
	".macro each_register move\n"
	".set offset, 40\n"
	".irp name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx\n"
	"\\move \\name\n"
	".set offset, offset + 8\n"
	".endr\n"
	".endm\n"
	".macro store name; mov %\\name, offset(%rdi); .endm\n"
	".macro load name; .ifnc \\name, r11; mov offset(%r11), %\\name; .endif; .endm\n"

	".globl _Ux86_64_getcontext\n"
	".type _Ux86_64_getcontext, @function\n"
	"_Ux86_64_getcontext: .cfi_startproc; endbr64\n"
	"each_register store\n"
	"lea 8(%rsp), %rax; mov %rax, 160(%rdi)\n"
	"mov (%rsp), %rax; mov %rax, 168(%rdi)\n"
	"xor %eax, %eax; mov %rax, 184(%rdi); mov %rax, 224(%rdi)\n"
	"ret\n"
	".cfi_endproc\n"
	".size _Ux86_64_getcontext, . - _Ux86_64_getcontext\n"

	".globl _Ux86_64_setcontext, jump_to_context\n"
	".hidden jump_to_context\n"
	".type _Ux86_64_setcontext, @function\n"
	"_Ux86_64_setcontext: jump_to_context: endbr64\n"
	"mov %rdi, %r11\n"
	"each_register load\n"
	"push 160(%r11); mov 168(%r11), %r11; pop %rsp; jmp *%r11\n"
	".size _Ux86_64_setcontext, . - _Ux86_64_setcontext\n"

	".globl return_from_signal\n"
	".hidden return_from_signal\n"
	"return_from_signal: mov %rdi, %rsp; mov $15, %eax; syscall; ud2\n"
	".popsection");

__attribute__((noreturn, visibility("hidden"))) void jump_to_context(const ucontext_t *context);
__attribute__((noreturn, visibility("hidden"))) void return_from_signal(const ucontext_t *context);

/* Through rt_sigreturn if a handler is left, so that its signal is unblocked again. */
int resume_own_thread(unw_addr_space_t space __attribute__((unused)), unw_cursor_t *opaque,
		      void *argument __attribute__((unused)))
{
	const struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	ucontext_t *interrupted = (ucontext_t *)cursor->signal_context;
	ucontext_t context;

	for (unsigned number = 0; number <= UNW_X86_64_RIP; number++) {
		if (unw_get_reg(opaque, (int)number, context_register(&context, number)) < 0)
			*context_register(&context, number) = 0;
	}
	*context_register(&context, UNW_X86_64_RSP) += cursor->pushed_arguments;
	if (!interrupted)
		jump_to_context(&context);
	for (unsigned number = 0; number <= UNW_X86_64_RIP; number++)
		*context_register(interrupted, number) = *context_register(&context, number);
	return_from_signal(interrupted);
}

static int write_thread_registers(unw_cursor_t *opaque)
{
	const struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	unw_word_t values[UNW_X86_64_RIP + 1];
	bool is_known[UNW_X86_64_RIP + 1];
	int result = 0;

	/* One register may be saved in another, so all are read before any is written. */
	for (int number = 0; number <= UNW_X86_64_RIP; number++)
		is_known[number] = unw_get_reg(opaque, number, &values[number]) >= 0;
	values[UNW_X86_64_RSP] += cursor->pushed_arguments;
	for (int number = 0; number <= UNW_X86_64_RIP && result >= 0; number++) {
		if (is_known[number])
			result = cursor->space->accessors.access_reg(
				cursor->space, number, &values[number], 1, cursor->argument);
	}
	return result;
}

int unw_resume(unw_cursor_t *opaque)
{
	const struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	unw_addr_space_t space = cursor->space;
	int result;

	if (!space->accessors.resume)
		return -UNW_EINVAL;
	/* Without the frame's own values, the code would go on with a callee's. */
	for (uint64_t left = arch_x86_64.callee_saved; left; left &= left - 1) {
		if (cursor->frame.holders[__builtin_ctzll(left)] == HELD_NOWHERE)
			return -UNW_EBADREG;
	}
	result = space == &local_space ? 0 : write_thread_registers(opaque);
	return result < 0 ? result : space->accessors.resume(space, opaque, cursor->argument);
}
ALSO_LOCAL_ONLY(resume);
