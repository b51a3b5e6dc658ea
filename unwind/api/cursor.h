/* The public cursor: the walk's full-register cursor, plus where each register is saved. */
#pragma once

#include "unwind/walk/cursor.h"

struct unspool_cursor {
	struct unspool_cursor_options options;
	struct unspool_snapshot snapshot;
	struct cursor_cache *cache;
	struct cursor cursor;
	struct saves saves;
	size_t steps_left;
	/*
	 * All floating-point and vector registers are available, and not just the callee-saved
	 * ones. That holds in the first frame, and in one whose signal frame has them.
	 */
	bool has_all_wide;
	/* Their address in that signal frame, or 0. */
	uint64_t signal_wide;
};
