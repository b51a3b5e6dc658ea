/*
 * A blob states the size of its complete frame. In a prologue, in an epilogue, around a call that
 * saves registers and in most stubs, the frame is another size, which only the code tells.
 */
#pragma once

#include "profiler/runtimes/hotspot/blobs.h"

struct depth {
	/* From the stack pointer to just above the return address, or 0 if that is not known. */
	uint32_t bytes;
	/* They count from rbp instead. */
	bool is_from_rbp;
	/* The code goes on to restore rbp from the stack. */
	bool pops_rbp;
	/* It ends in a jump, perhaps to a return address that it has popped. */
	bool ends_in_jump;
};

struct depth depth_at(struct hotspot *jvm, const struct blob *blob, uint64_t pc);
bool follows_call(struct hotspot *jvm, const struct blob *blob, uint64_t pc);
