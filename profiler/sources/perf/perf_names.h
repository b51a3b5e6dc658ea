/* The names of perf events: the kernel's generic ones, such as "cycles", and libpfm4's. */
#pragma once

#include "profiler/base/error.h"
#include "profiler/sources/perf/abi.h"

/* The kernel lengthens a shorter period of cpu-clock or task-clock without a word. */
#define SHORTEST_CLOCK_PERIOD_NS 10000

/* These two set the fields that the name implies. The first is fast, and knows the common names. */
bool perf_name_lookup(const char *name, struct perf_event_attr *attr);
bool perf_name_encode(const char *name, struct perf_event_attr *attr);
/* The name of a common event, or NULL. */
const char *perf_name_of(const struct perf_event_attr *attr);
void perf_events_list(void (*visit)(void *context, const char *name, const char *description),
		      void *context);

static inline bool perf_event_is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
						    attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* The time that one sample stands for, or 0 unless the event is cpu-clock or task-clock. */
uint64_t perf_period_ns(const struct perf_event_attr *attr);
