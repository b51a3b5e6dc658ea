/* --frames: which of a stack's native frames and language frames are shown. */
#pragma once

#include "report/model/profile.h"

/* How the reason in a remark begins, if it is about language frames. */
#define LANGUAGE_FRAMES "language frames"

enum frames_view {
	/*
	 * Leaves out the native frame that runs a language frame, and the runtime's own functions
	 * and JIT code between two language frames.
	 */
	FRAMES_MIXED,
	FRAMES_ALL,
	FRAMES_NATIVE,
	FRAMES_LANGUAGE,
};

/* In the order of the enum, and ending in NULL. */
extern const char *const frames_view_names[];

/* If not, every stack is shown as it is. */
bool frames_may_be_hidden(const struct profile *profile, enum frames_view view);
/* Fills `shown` with a bool for each frame, innermost first. */
void frames_choose(const struct profile *profile, uint32_t stack, enum frames_view view,
		   GArray *shown);
/* Fills `locations` with the ids of the frames that are shown, innermost first. */
void frames_list(const struct profile *profile, uint32_t stack, enum frames_view view,
		 GArray *locations);
