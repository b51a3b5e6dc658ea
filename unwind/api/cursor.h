/* The cursor that callers see: the walk's own, and where each register is kept. */
#pragma once

#include "unwind/walk/cursor.h"

struct unspool_cursor {
	struct unspool_cursor_options options;
	struct unspool_snapshot snapshot;
	struct cursor_cache *cache;
	struct cursor cursor;
	struct saves saves;
	size_t steps_left;
	/* Every floating-point register is known: in the thread, or if this is not 0, in a signal
	 * frame. */
	bool has_all_wide;
	uint64_t signal_wide;
};
