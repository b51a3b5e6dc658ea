/* Shared by the parts of the ARM port. */
#pragma once

#include "unwind/arch/arch.h"

enum { ARM_IP = 12, ARM_SP, ARM_LINK, ARM_PC, ARM_REGISTER_COUNT };

/* r4 to r11 */
#define ARM_CALLEE_SAVED 0xff0

/* The mode bits of the code at the query's pc, or MODE_UNKNOWN. */
uint8_t arm_guess_mode(const struct epilogue_query *query);
bool arm_rule_from_epilogue(const struct epilogue_query *query, struct rule *ret);
