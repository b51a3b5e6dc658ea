/* The architecture that the library runs on, and where its ucontext_t keeps each register. */
#pragma once

#include <ucontext.h>

#include "unwind/arch/arch.h"

#if defined(__x86_64__)
#define HOST_ARCH (&arch_x86_64)

/* By DWARF number, or for the pc, the architecture's `pc_column`. */
static inline uint64_t *context_register(const ucontext_t *context, unsigned number)
{
	static const uint8_t by_number[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
					     REG_RBP, REG_RSP, REG_R8,	REG_R9,	 REG_R10, REG_R11,
					     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };

	return (uint64_t *)&context->uc_mcontext.gregs[by_number[number]];
}
#elif defined(__aarch64__)
#define HOST_ARCH (&arch_aarch64)

/* sp and pc follow x30. */
static inline uint64_t *context_register(const ucontext_t *context, unsigned number)
{
	return (uint64_t *)((char *)&context->uc_mcontext + offsetof(mcontext_t, regs)) + number;
}
#else
#error "libunspool runs on x86-64 and AArch64"
#endif
