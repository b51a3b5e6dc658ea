/* The benchmark's input: samples with stack snapshots, in memory, and the mappings for each. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/events/order.h"

/*
 * One version of a process's address space. Mappings are only added to it: a fork, an exec or a
 * mapping that replaces another starts a new world, so earlier samples can still be replayed.
 */
struct world {
	/* Its index in the corpus's `worlds`. */
	guint index;
	uint32_t pid;
	/* Of mapping_event. */
	GArray *mappings;
};

struct corpus {
	GPtrArray *worlds;
	/* Parallel arrays: each sample's struct event, and the world that it was taken in. */
	GPtrArray *samples;
	GPtrArray *sample_worlds;
	size_t bytes;
	/* MAX_CORPUS_BYTES was reached, and later samples were dropped. */
	bool is_full;

	struct binaries *binaries;
	struct order order;
	GHashTable *worlds_by_pid;
};

#define MAX_CORPUS_BYTES ((size_t)2 << 30)
#define world_mapping(world, index) (&g_array_index((world)->mappings, struct mapping_event, index))

void corpus_init(struct corpus *corpus, bool is_live);
void corpus_clear(struct corpus *corpus);
struct event_sink corpus_sink(struct corpus *corpus);
/* Call it after the last event, to take in those still waiting to be put in time order. */
void corpus_finish(struct corpus *corpus);
