/* What the benchmark asks of each unwinder. */
#pragma once

#include "bench/corpus.h"
#include "profiler/pipeline/batch.h"

struct timed_batch {
	size_t count;
	struct event **events;
	struct world **worlds;
	struct unspool_range ranges[WALK_BATCH];
	struct unspool_snapshot snapshots[WALK_BATCH];
	struct unspool_stack stacks[WALK_BATCH];
	/*
	 * Output space for an unwinder that has none of its own. frames_for gives one stack's part.
	 */
	uint64_t *frames;
};

#define MAX_PEER_FRAMES 4104
#define frames_for(batch, index) ((batch)->frames + (index)*MAX_PEER_FRAMES)

struct unwinder {
	const char *name;
	void *(*create)(const struct corpus *corpus);
	void (*destroy)(void *state);
	/* Runs before each walk, and is not timed. It may be NULL. */
	void (*prepare)(void *state, struct timed_batch *batch);
	/* Fills in `stacks` as libunspool does: the pc, then each return address less one. */
	void (*walk)(void *state, struct timed_batch *batch);
	/* The same, with a call for each snapshot, and no stacks kept. NULL if `walk` works so
	 * anyway. */
	void (*walk_singly)(void *state, struct timed_batch *batch);
};

extern const struct unwinder unwinder_unspool, unwinder_uncached, unwinder_prologue,
	unwinder_baseline;
extern const struct unwinder unwinder_libunwind, unwinder_libunwind_unmasked, unwinder_libdw,
	unwinder_frame_pointer;

/* Loads another build of libunspool, for unwinder_baseline. */
bool baseline_load(const char *path, GError **error);
