/* Recognises the end of a C++ throw on x86-64. runtimes/libgcc/throw.c says what happens there. */
#include <string.h>

#include "unwind/arch/x86/x86.h"

const uint8_t x86_eh_return[] = { 0x48, 0x89, 0xcc, 0x59, 0xff, 0xe1 };

/*
 * Whether the code runs into __builtin_eh_return with no return on the way, and at most one call,
 * which is to _Unwind_DebugHook.
 */
bool x86_leads_to_eh_return(const uint8_t *code, size_t size)
{
	const uint8_t *end = memmem(code, size, x86_eh_return, sizeof(x86_eh_return));
	struct instruction_info info;
	unsigned calls = 0;

	for (; end && code < end; code += info.length) {
		if (!x86_scan(code, (size_t)(end - code), 0, &info) || info.flow == FLOW_RETURN)
			return false;
		calls += is_call(&info);
	}
	return end && calls <= 1;
}
