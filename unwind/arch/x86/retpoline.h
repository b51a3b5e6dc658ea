/*
 * Retpolines and return thunks, which compilers put in place of an indirect branch or a return to
 * steer speculation (-mindirect-branch, -mfunction-return, -mretpoline):
 *
 *	    call 2f
 *	1:  pause; lfence; jmp 1b		only ever run speculatively
 *	2:  mov %rax, (%rsp)			or, to return: lea 8(%rsp), %rsp
 *	    ret
 *
 * An inline indirect call wraps that in a jump over it and a call back to its start.
 */
#pragma once

#include "unwind/arch/x86/x86.h"

#define RETPOLINE_STORE_LENGTH 4

/* If `code` begins with `mov %REGISTER, (%rsp); ret`, that register. Otherwise NO_REGISTER. */
uint8_t x86_retpoline_store(const uint8_t *code, size_t size);
/* If `code` begins with the return thunk's `lea 8(%rsp), %rsp; ret`, their length. Otherwise 0. */
size_t x86_return_thunk_end(const uint8_t *code, size_t size);
/*
 * If a thunk begins at `code`, describes all of it as the one instruction that it replaces, and
 * gives the register that has the target, or NO_REGISTER for a return.
 */
bool x86_match_thunk(const uint8_t *code, size_t size, struct instruction_info *ret,
		     uint8_t *target_ret);

bool x86_ends_in_thunk(const uint8_t *code, size_t size);
