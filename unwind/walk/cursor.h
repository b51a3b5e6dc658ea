/* The full-register cursor, which steps one frame at a time and can apply any rule. */
#pragma once

#include "unwind/walk/site.h"

struct frame {
	uint64_t pc;
	/* Where the pc was probably read from. */
	uint64_t pc_slot;
	uint64_t registers[MAX_REGISTERS];
	/* Bit N is set if registers[N] is known. */
	uint64_t known;
	/*
	 * `pc` is a return address. False for the first frame and for one that a signal
	 * interrupted.
	 */
	bool is_caller;
	/* A C++ throw has overwritten a callee's saved registers, so fp may be the handler's. */
	bool fp_is_suspect;
	/* The walk has gone from a goroutine's stack to the system stack, at a cgo callback. */
	bool has_switched_stack;
	/* Where the goroutine's older frames begin, until the walk is back on its stack. Else 0. */
	uint64_t goroutine_sp;
	struct site site;
};

/*
 * Where each of a frame's registers is kept, for the public cursor. `of` goes by the registers'
 * numbers in rules.
 */
struct saves {
	struct unspool_save of[MAX_SAVED];
	struct unspool_save pc;
	/* A mask of the callee-saved floating-point registers whose entries in `of` are valid. */
	uint64_t wide_known;
	/* A mask of the registers that the last rule recovered, callee-saved or not. */
	uint64_t restored;
};

struct cursor {
	struct site_finder *finder;
	const struct unspool_snapshot *snapshot;
	struct frame frame;
	/* Why the last step failed. */
	enum unspool_stop stop;
	/* Then: the address that it could not read, or 0. */
	uint64_t unreadable;
	/* Of the frame that the last step left, or failed to leave. 0 if it has none. */
	uint32_t label;
	/*
	 * A step needed a register that was unknown. A cursor that began with only sp and fp must
	 * then be run again from the first frame.
	 */
	bool missed_register;
	/*
	 * Set only by the public cursor. A step reads `saves`, and writes the caller's to
	 * `next_saves`.
	 */
	const struct saves *saves;
	struct saves *next_saves;
};

/* False if the snapshot gives no first frame. */
bool cursor_init(struct cursor *cursor, struct site_finder *finder,
		 const struct unspool_snapshot *snapshot);
/* Moves to the caller. False, with the reason in `stop`, if there is none to be had. */
bool cursor_step(struct cursor *cursor);
/* What analysis says of the current frame, whichever source gave its rule. May be NULL. */
const struct rule *cursor_analysed_rule(const struct cursor *cursor);
/* The range that holds `size` bytes at `address`, or NULL. */
const struct unspool_range *snapshot_range(const struct unspool_snapshot *snapshot,
					   uint64_t address, size_t size);

/* From the snapshot, the images or the space. */
bool snapshot_read(const struct unspool_snapshot *snapshot, uint64_t address, void *buffer,
		   size_t size);
/* A limit on a walk's frames, since a damaged stack can loop through signal frames. */
size_t snapshot_most_frames(const struct unspool_snapshot *snapshot);

static inline uint64_t cursor_frame_address(const struct cursor *cursor)
{
	return site_frame(&cursor->frame.site, cursor->frame.pc, cursor->frame.is_caller);
}
