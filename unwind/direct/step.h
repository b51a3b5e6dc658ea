/* One step of a direct walk. A frame owns nothing, so it may be copied or dropped. */
#pragma once

#include "unwind/direct/target.h"

/* Where a frame's register is. Its value is read only if something needs it. */
enum holder {
	HELD_NOWHERE,
	/* Its place is its value. */
	HELD_AS_VALUE,
	/* Its place is an address. */
	HELD_IN_MEMORY,
	/* Its place is the number of one of the thread's live registers. */
	HELD_IN_THREAD,
};

struct direct_frame {
	uint64_t pc;
	uint64_t sp;
	/* The address that the pc was read from, or 0. */
	uint64_t pc_slot;
	/* Valid if `has_brief`. */
	union brief brief;
	bool has_brief;
	/* `pc` is a return address. */
	bool is_caller;
	/* How often the walk has gone down in memory, to another stack. */
	uint8_t descents;
	uint8_t holders[MAX_REGISTERS];
	uint64_t places[MAX_REGISTERS];
};

/* Moves to the caller. Otherwise it leaves the frame as it is, and says why. */
bool direct_step(struct direct_target *target, struct direct_frame *frame,
		 enum unspool_stop *stop_ret);
bool direct_register(struct direct_target *target, const struct direct_frame *frame, uint8_t number,
		     uint64_t *ret);

/* As site_frame. */
static inline uint64_t direct_address(const struct direct_frame *frame)
{
	return frame->pc - (frame->is_caller && frame->brief.kind != BRIEF_TRAMPOLINE &&
			    frame->brief.kind != BRIEF_FIBER_END);
}
