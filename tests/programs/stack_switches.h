/* Ways to run a function on another stack, for x86-64. */
#pragma once

#define OTHER_STACK_SIZE (64 << 10)

/* These two keep the old stack pointer in rbp. The second has no unwind table. */
void on_stack(void (*function)(void), char *top);
void on_stack_untabled(void (*function)(void), char *top);
/* Saves the caller's context in `*from`, and resumes `to` by an indirect jump, as Boost.Context
 * does. */
void jump_context(void **from, void *to);

__asm__(".text\n"
	".globl on_stack; .type on_stack, @function\n"
	"on_stack: .cfi_startproc\n"
	"	push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
	"	mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
	"	mov %rsi, %rsp; call *%rdi\n"
	"	leave; .cfi_def_cfa %rsp, 8\n"
	"	ret; .cfi_endproc; .size on_stack, . - on_stack\n"

	".globl on_stack_untabled; .type on_stack_untabled, @function\n"
	"on_stack_untabled: push %rbp; mov %rsp, %rbp\n"
	"	mov %rsi, %rsp; call *%rdi\n"
	"	leave; ret; .size on_stack_untabled, . - on_stack_untabled\n"

	".globl jump_context; .type jump_context, @function\n"
	"jump_context: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
	"	mov %rsp, %rax; mov %rax, (%rdi); mov %rsi, %rsp\n"
	"	pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
	"	pop %r8; jmp *%r8; .size jump_context, . - jump_context\n");

/* A context for jump_context that enters `function`, with 0 as its return address. */
static inline void *new_context(void (*function)(void), char *top)
{
	void **words = (void **)top - 2;

	words[0] = (void *)function;
	words[1] = 0;
	return words - 6;
}
