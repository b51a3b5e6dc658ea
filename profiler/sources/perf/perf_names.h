/* Translates perf event names, such as "cycles", through libpfm4. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "profiler/base/error.h"

/* The kernel lengthens a shorter period of cpu-clock or task-clock without a word. */
#define SHORTEST_CLOCK_PERIOD_NS 10000

/* Sets the fields that the name implies, such as type and config, and zeroes the rest. */
bool perf_event_encode(const char *name, struct perf_event_attr *attr, GError **error);
/* Whether this user can sample the event on a process of their own. */
bool perf_event_opens(const char *name);
void perf_events_list(void (*visit)(void *context, const char *name, const char *description),
		      void *context);

static inline bool perf_event_is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
						    attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* The time that one sample stands for, or 0 unless the event is cpu-clock or task-clock. */
uint64_t perf_period_ns(const struct perf_event_attr *attr);
