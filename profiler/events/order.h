/*
 * Puts events in time order. Ring buffers are read one after another, so a sample can arrive before
 * the mapping that it needs, but never more than one round (a pass over all rings) before.
 */
#pragma once

#include "profiler/events/event.h"

struct order {
	GPtrArray *waiting;
	size_t waiting_bytes;
	/* The latest timestamp so far, and what that was when the previous round ended. */
	uint64_t newest;
	uint64_t newest_before_round;
	/* Takes ownership of each event. */
	void (*release)(void *context, struct event *event);
	void *context;
};

void order_init(struct order *order, void (*release)(void *context, struct event *event),
		void *context);
void order_clear(struct order *order);
void order_add(struct order *order, struct event *event);
/* Releases the events that no later round can precede. */
void order_end_round(struct order *order);
void order_release_all(struct order *order);
