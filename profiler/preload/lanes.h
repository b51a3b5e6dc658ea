/* Writes messages to the lanes of events/heap_ring.h. */
#pragma once

#include "profiler/preload/process.h"

/* A message that is being written. */
struct draft {
	unsigned lane;
	uint64_t start;
	/* Its bytes so far, and the most that it may have. */
	size_t size;
	size_t room;
};

/* Takes a lane with room for `size` bytes after the heap_message. False if there is none. */
bool draft_begin(struct draft *draft, enum heap_message_kind kind, size_t size);
/* Writes at that offset in the message, within its room. */
void draft_put(const struct draft *draft, size_t offset, const void *bytes, size_t size);
/* False if there is no room. */
bool draft_append(struct draft *draft, const void *bytes, size_t size);
/* Fills in the size and the ids, and gives the lane back. */
void draft_send(const struct draft *draft, struct heap_message *message);
void draft_abandon(const struct draft *draft);

/* All of that, for a message whose body is at hand. */
bool lanes_send(struct heap_message *message, const void *body, size_t size);
