/* Shared by the parts of the AArch64 port. */
#pragma once

#include "unwind/arch/arch.h"

enum { AARCH64_FP = 29, AARCH64_LINK, AARCH64_SP };

/* x19 to x29 */
#define AARCH64_CALLEE_SAVED UINT64_C(0x3ff80000)

bool aarch64_scan(const uint8_t *code, size_t size, uint64_t address, struct instruction_info *ret);
bool aarch64_decode(void *decoder, const uint8_t *code, size_t size, uint64_t address,
		    struct instruction *ret);
