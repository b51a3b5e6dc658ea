/* Steps from frame to frame with every register, for any rule. */
#pragma once

#include "unwind/walk/site.h"

struct frame {
	uint64_t pc;
	uint64_t registers[MAX_REGISTERS];
	uint64_t known;
	/* False for the first frame and for one that a signal interrupted. */
	bool is_caller;
	/* A callee overwrote what it had saved, so the frame pointer may be another frame's. */
	bool distrusts_fp;
	/* A runtime's step has moved to a second stack, and later steps depend on knowing that. */
	bool has_switched_stack;
	/* Then: where the frames of the first stack go on, until the walk is back there. */
	uint64_t first_stack_sp;
	struct site site;
};

/* Where a frame's registers are kept, by their numbers in rules. */
struct saves {
	struct unspool_save of[MAX_SAVED];
	struct unspool_save pc;
	/* The floating-point registers whose places are known, and the registers that the last rule
	 * named. */
	uint64_t wide_known;
	uint64_t named;
};

struct cursor {
	struct site_finder *finder;
	const struct unspool_snapshot *snapshot;
	struct frame frame;
	/* Why the last step failed. */
	enum unspool_stop stop;
	/* Some step wanted a register that the frame did not know. */
	bool missed_register;
	/* Both NULL unless they are wanted. A step leaves the caller's in the second. */
	const struct saves *saves;
	struct saves *next_saves;
};

/* False if the snapshot gives no first frame. */
bool cursor_init(struct cursor *cursor, struct site_finder *finder,
		 const struct unspool_snapshot *snapshot);
/* Moves to the caller. False, with the reason in `stop`, if there is none to be had. */
bool cursor_step(struct cursor *cursor);
/* The range that holds `size` bytes at `address`, or NULL. */
const struct unspool_range *snapshot_range(const struct unspool_snapshot *snapshot,
					   uint64_t address, size_t size);

/* From the snapshot, the images or the space. */
bool snapshot_read(const struct unspool_snapshot *snapshot, uint64_t address, void *buffer,
		   size_t size);
/* A damaged stack can lead in a circle through signal frames. */
size_t snapshot_most_frames(const struct unspool_snapshot *snapshot);

static inline uint64_t cursor_frame_address(const struct cursor *cursor)
{
	return site_frame(&cursor->frame.site, cursor->frame.pc, cursor->frame.is_caller);
}
