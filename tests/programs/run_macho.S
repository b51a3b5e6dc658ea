/*
 * An ELF program that holds a Mach-O file, and calls its main. The linker puts the section at the
 * file's own address, so that its pointers are right. MACHO is its path, and MAIN main's offset.
 */
	.section .macho, "awx"
image:	.incbin MACHO
	.zero 65536

	.text
	.globl _start
	.type _start, %function
_start:	.cfi_startproc
#ifdef __x86_64__
	.cfi_undefined rip
	call image + MAIN
	mov $231, %eax
	xor %edi, %edi
	syscall
#else
	.cfi_undefined x30
	bl image + MAIN
	mov x8, 94
	svc 0
#endif
	.cfi_endproc
	.size _start, . - _start
