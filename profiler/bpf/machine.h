/*
 * What the BPF programs and their loader know of the architecture. The build defines __aarch64__
 *for the programs too.
 *
 *	enum pt_word        the words of the kernel's struct pt_regs. A sample has the first
 *PT_COUNT. EVENT_PERIOD_WORD   sample_period, which follows the registers in struct
 *bpf_perf_event_data UCONTEXT_*          offsets in a signal's ucontext_t CALL_PUSH           how
 *far a call moves the stack pointer
 */
#pragma once

#ifdef __aarch64__
enum pt_word {
	PT_ARGUMENT_1,
	PT_ARGUMENT_2,
	PT_ARGUMENT_3,
	PT_RESULT = 0,
	PT_GOROUTINE = 28,
	PT_SP = 31,
	PT_IP,
	PT_STATE,
	PT_COUNT,
	PT_SYSTEM_ARGUMENT_1 = PT_COUNT,
};

#define PT_BY_DWARF_NUMBER                                                                        \
	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, \
		25, 26, 27, 28, 29, 30, PT_SP
#define PT_IS_IN_KERNEL(words) ((words)[PT_STATE] & 0xf)
#define PT_IS_32_BIT(words) ((words)[PT_STATE] & 0x10)
#define EVENT_PERIOD_WORD PT_COUNT
#define UCONTEXT_GOROUTINE 408
#define UCONTEXT_SP 432
#define CALL_PUSH 0
#define NR_MMAP 222
#define NR_MPROTECT 226
#define NR_MREMAP 216
#define LOWEST_POINTER 0x10000
#define HIGHEST_POINTER (1ULL << 48)
#else
enum pt_word {
	PT_R15,
	PT_R14,
	PT_R13,
	PT_R12,
	PT_BP,
	PT_BX,
	PT_R11,
	PT_R10,
	PT_R9,
	PT_R8,
	PT_AX,
	PT_CX,
	PT_DX,
	PT_SI,
	PT_DI,
	PT_ORIG_AX,
	PT_IP,
	PT_CS,
	PT_FLAGS,
	PT_SP,
	PT_COUNT,
	PT_ARGUMENT_1 = PT_DI,
	PT_ARGUMENT_2 = PT_SI,
	PT_ARGUMENT_3 = PT_DX,
	PT_RESULT = PT_AX,
	PT_GOROUTINE = PT_R14,
	PT_SYSTEM_ARGUMENT_1 = PT_DI,
};

#define PT_BY_DWARF_NUMBER                                                                    \
	PT_AX, PT_DX, PT_CX, PT_BX, PT_SI, PT_DI, PT_BP, PT_SP, PT_R8, PT_R9, PT_R10, PT_R11, \
		PT_R12, PT_R13, PT_R14, PT_R15
#define PT_IS_IN_KERNEL(words) (!((words)[PT_CS] & 3))
#define PT_IS_32_BIT(words) (((words)[PT_CS] & 0xffff) == 0x23)
#define EVENT_PERIOD_WORD (PT_COUNT + 1)
#define UCONTEXT_GOROUTINE 88
#define UCONTEXT_SP 160
#define CALL_PUSH 8
#define NR_MMAP 9
#define NR_MPROTECT 10
#define NR_MREMAP 25
#define LOWEST_POINTER 0x400000
#define HIGHEST_POINTER (1ULL << 47)
#endif

#define UCONTEXT_STACK 16
