/*
 * Since Linux 6.19, a sample in the kernel may hold a cookie in place of its user frames. Those
 * follow in a record of their own, when the thread returns to user space. This joins the two.
 */
#pragma once

#include "profiler/events/event.h"

/* A zeroed one is empty. */
struct deferred_chains {
	/* From a cookie to a GPtrArray of the samples that wait for it. */
	GHashTable *waiting;
	size_t waiting_count;
	/* From a tid to its last chain, as a sample of another CPU's buffer may come after that. */
	GHashTable *last_chains;
};

/* These two take the event. `chain` is a sample with only user frames. */
void deferred_add_sample(struct deferred_chains *deferred, struct event *sample, uint64_t cookie,
			 const struct event_sink *sink);
void deferred_add_chain(struct deferred_chains *deferred, struct event *chain, uint64_t cookie,
			const struct event_sink *sink);
/* Passes on the samples that still wait, with no user frames, and leaves it empty. */
void deferred_flush(struct deferred_chains *deferred, const struct event_sink *sink);
