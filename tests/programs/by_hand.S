/* Frames that only people write. Each function calls `visit` from inside its odd part. */
	.text
#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name:
#define END(name) .size name, . - name

/* Wrecks every callee-saved register, so that callers depend on where it saved them. */
FUNCTION(visit)
	.irp register, rbx, rbp, r12, r13
	push %\register
	mov $1, %\register
	.endr
	.irp register, r13, r12, rbp, rbx
	pop %\register
	.endr
	ret
END(visit)

FUNCTION(stack_pointer_in_register)
	push %r13
	mov %rsp, %r13
	and $-256, %rsp
	call visit
	mov %r13, %rsp
	pop %r13
	ret
END(stack_pointer_in_register)

FUNCTION(stack_pointer_in_memory)
	mov %rsp, %rax
	sub $64, %rsp
	and $-64, %rsp
	mov %rax, 24(%rsp)
	call visit
	mov 24(%rsp), %rsp
	ret
END(stack_pointer_in_memory)

FUNCTION(probe_loop)
	lea -0x4000(%rsp), %r11
1:	sub $0x1000, %rsp
	orq $0, (%rsp)
	cmp %r11, %rsp
	jne 1b
	push %rax
	call visit
	add $0x4008, %rsp
	ret
END(probe_loop)

/* The data reads as pushes and returns. */
FUNCTION(data_in_text)
	push %rbx
	jmp 1f
	.byte 0x55, 0x55, 0xc3, 0x48, 0x83, 0xec, 0x10, 0xe8
1:	call visit
	pop %rbx
	ret
END(data_in_text)

/* Never run: not every CPU has these instructions, and capstone 4 knows none of them. */
FUNCTION(newer_instructions)
	push %rbp
	vpternlogd $0x55, %zmm1, %zmm2, %zmm3
	vpmadd52luq 0x55(%rax), %zmm2, %zmm3
	vbroadcasti128 0x55(%rax), %ymm1
	kmovd %k1, %ebp
	sub $32, %rsp
	add $32, %rsp
	pop %rbp
	ret
END(newer_instructions)

/* Never run: the two ways to the call differ in depth. */
FUNCTION(paths_disagree)
	test %edi, %edi
	je 1f
	push %rax
1:	call visit
	ud2
END(paths_disagree)

FUNCTION(wrong_table)
	.cfi_startproc
	push %rbx
	call visit
	pop %rbx
	ret
	.cfi_endproc
END(wrong_table)

/* As in OpenSSL: cfa = [rsp + r12 * 8 + 8] + 16 */
FUNCTION(cfa_expression)
	.cfi_startproc
	push %r12
	.cfi_adjust_cfa_offset 8
	.cfi_offset %r12, -16
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	mov $3, %r12d
	sub $64, %rsp
	and $-64, %rsp
	mov %rax, 8(%rsp, %r12, 8)
	.cfi_escape 0x0f, 10, 0x77, 8, 0x7c, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 16
	call visit
	mov 8(%rsp, %r12, 8), %rsp
	.cfi_def_cfa %rsp, 16
	pop %r12
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
END(cfa_expression)

/* As in x264: nameless, called by pointer, and run on into another's end after a subroutine. */
	.p2align 4
.Lowns_the_end:
	call visit
	jmp 1f
	.p2align 4
.Lshares_the_end:
	call visit
1:	ret

/* As V8's builtins: nameless, called by pointer, with misaligned calls and a register not restored. */
	.p2align 4
.Lbuiltin:
	push %rbp
	mov %rsp, %rbp
	push $0x22
	call visit
	mov $1, %r15
	leave
	ret

FUNCTION(main)
	push %rbp
	mov %rsp, %rbp
	mov $7, %edi
	call stack_pointer_in_register
	call stack_pointer_in_memory
	call probe_loop
	call data_in_text
	call wrong_table
	call cfa_expression
	push %r15
	push %r15
	.irp function, .Lowns_the_end, .Lshares_the_end, .Lbuiltin
	lea \function(%rip), %rax
	call *%rax
	.endr
	pop %r15
	xor %eax, %eax
	leave
	ret
END(main)

	.section .note.GNU-stack, "", @progbits
