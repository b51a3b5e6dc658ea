# A Mach-O main whose CFA is in rbx, which compact unwind cannot say.
	.globl _main
_main:	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	mov %rsp, %rbx
	.cfi_def_cfa_register rbx
	and $-64, %rsp
	call _leaf
	mov %rbx, %rsp
	pop %rbx
	.cfi_def_cfa rsp, 8
	ret
	.cfi_endproc

_leaf:	ret

	.section __LD,__compact_unwind,regular,debug
	.quad _main
	.long _leaf - _main, 0x04000018
	.quad 0, 0
	.quad _leaf
	.long 1, 0x02010000
	.quad 0, 0
