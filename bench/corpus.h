/* Snapshots kept in memory, with the mappings that each was taken under. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/events/order.h"

/* Mappings that hold for a run of samples: none is replaced while it lasts. */
struct world {
	/* In the corpus. */
	guint index;
	uint32_t pid;
	/* Of mapping_event. */
	GArray *mappings;
};

struct corpus {
	GPtrArray *worlds;
	/* Events, and the world of each. */
	GPtrArray *samples;
	GPtrArray *sample_worlds;
	size_t bytes;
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
void corpus_finish(struct corpus *corpus);
