/* A sample, as the unwinder takes it. */
#pragma once

#include "profiler/events/event.h"
#include "unwind/unspool.h"

/* It points into `event`, and at `ranges`, which has room for one more than the other ranges. */
struct unspool_snapshot event_snapshot(const struct event *event, const struct unspool_space *space,
				       struct unspool_range *ranges);
/* Numbers the registers as a 32-bit program does. */
void sample_narrow(struct sample_event *sample);
