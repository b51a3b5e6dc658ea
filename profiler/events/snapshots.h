/* Converts a sample event to the snapshot that libunspool unwinds. */
#pragma once

#include "profiler/events/event.h"
#include "unwind/unspool.h"

/* The result points into `event` and `ranges`, which needs 1 + other_range_count elements. */
struct unspool_snapshot event_snapshot(const struct event *event, const struct unspool_space *space,
				       struct unspool_range *ranges);
/* Converts a 32-bit thread's registers from the 64-bit DWARF numbering to its own. */
void sample_narrow(struct sample_event *sample);
