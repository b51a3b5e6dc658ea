/* Turns the messages in the lanes of events/heap_ring.h into events. A target can write anything
 * there. */
#pragma once

#include "profiler/events/event.h"
#include "profiler/events/heap_ring.h"

struct lane_reader {
	struct heap_ring *ring;
	struct heap_settings settings;
	uint64_t tails[LANE_COUNT];
	/* The message that is being read. */
	GByteArray *message;
	/* From the id of each thread that has been heard of to that of its process, or 0 for a
	 * stranger. */
	GHashTable *threads;
	_Atomic uint64_t bytes;
	/* How many programs have loaded the library. */
	_Atomic uint64_t starts;
	void (*take)(void *context, struct event *event);
	void *context;
};

void lane_reader_init(struct lane_reader *reader, struct heap_ring *ring);
void lane_reader_clear(struct lane_reader *reader);
bool lane_reader_has_messages(const struct lane_reader *reader);
void lane_reader_read(struct lane_reader *reader);
/* The same, and then reports the threads that had ended before, and frees any lane that they held.
 */
void lane_reader_read_and_reap(struct lane_reader *reader);
