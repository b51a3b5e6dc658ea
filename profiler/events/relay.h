/* Runs a source on a thread of its own, so that reading overlaps with the work of the sink. */
#pragma once

#include "profiler/events/event.h"

/*
 * Calls `produce` on a new thread, with a sink whose events and rounds reach `sink` on this thread,
 * in order. Returns once all have.
 */
void relay_run(void (*produce)(void *context, const struct event_sink *sink), void *context,
	       const struct event_sink *sink);
