/* The register numbering of the architecture that the profiler is built for. */
#pragma once

#if defined(__x86_64__)
/* As libunspool names it. */
#define SAMPLED_ARCH "x86_64"
/* The 32-bit ("narrow") architecture whose programs also run on this kernel. */
#define NARROW_ARCH "i386"
#define EVENT_REGISTERS 16
/* The DWARF numbers of the frame pointer and the stack pointer. */
#define SAMPLED_FP 6
#define SAMPLED_SP 7
/* The DWARF number for each bit of perf's sample_regs_user. Flags and segments are left out. */
#define PERF_REGISTERS                                                                           \
	0, 3, 2, 1, 4, 5, 6, 7, PC_REGISTER, NOT_SAMPLED, NOT_SAMPLED, NOT_SAMPLED, NOT_SAMPLED, \
		NOT_SAMPLED, NOT_SAMPLED, NOT_SAMPLED, 8, 9, 10, 11, 12, 13, 14, 15
/* For each 32-bit DWARF register, the DWARF number of the 64-bit register that contains it. */
#define NARROW_REGISTERS 0, 2, 1, 3, 7, 6, 4, 5
#elif defined(__aarch64__)
#define SAMPLED_ARCH "aarch64"
#define NARROW_ARCH "arm"
#define EVENT_REGISTERS 32
#define SAMPLED_FP 29
#define SAMPLED_SP 31
#define PERF_REGISTERS                                                                            \
	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, \
		25, 26, 27, 28, 29, 30, 31, PC_REGISTER
#define NARROW_REGISTERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 31, 14
#else
#error "unspool samples on x86-64 and AArch64"
#endif

#define NOT_SAMPLED (-1)
#define PC_REGISTER (-2)
