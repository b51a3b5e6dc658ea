/* A walker's caches and buffers, which last from one batch to the next. */
#pragma once

#include "unwind/walk/cursor.h"
#include "unwind/walk/rule_cache.h"

#define LANE_COUNT 28

struct frame_buffer {
	VECTOR(uint64_t) frames;
};

/* One walk in progress. It is always at a caller's frame, whose pc is in a slot below `sp`. */
struct lane {
	uint64_t sp;
	/* Points at the frame's fp, which is not loaded until a rule needs it. Most never do. */
	const void *fp_slot;
	/* Add this to an address in the current range to get that of the snapshot's copy. */
	uintptr_t to_copy;
	uint64_t range_end;
	/* The space's version, for cache keys. */
	uint64_t version;
	uint64_t *out;
	uint64_t *out_end;
	/* The snapshot's place in the batch. */
	uint32_t index;
	/* With a link register: how far below `sp` that slot is. Otherwise it is one word. */
	uint32_t pc_distance;
};

struct unspool_walker {
	struct lane lanes[LANE_COUNT];
	/*
	 * Rules for return addresses, and for the sampled pcs of innermost frames. Those pcs are
	 * many and seldom repeat, so in one cache they would crowd out the return addresses.
	 */
	struct rule_cache caller_rules;
	struct rule_cache leaf_rules;
	/*
	 * Rules by image and ELF address, so that a new process need not find them again. It is
	 * filled only once the walker has met a second space.
	 */
	struct rule_cache image_rules;
	uint64_t first_version;
	/* Both have an item for each snapshot of a batch. */
	VECTOR(struct frame_buffer) buffers;
	/* What `fp_slot` points at when the cursor has handed a frame back. */
	VECTOR(uint64_t) restored_fps;

	/* The batch under way. */
	const struct unspool_snapshot *snapshots;
	struct unspool_stack *stacks;
	size_t count;
	size_t started;
	bool out_of_memory;
	/* The lanes serve the first snapshot's architecture. This is 0 unless it has a link
	 * register. */
	uint64_t address_mask;

	struct site_finder finder;
};

/* Walks the batch under way, whose buffers are ready. */
void lanes_walk_batch(struct unspool_walker *walker);
/* Finds a rule that the caches lack, and adds it. NULL if it must not be cached. */
const struct cache_entry *walker_cache_rule(struct unspool_walker *walker,
					    const struct unspool_space *space, uint64_t pc,
					    bool is_return);
