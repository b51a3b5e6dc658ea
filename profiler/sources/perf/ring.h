/* A perf ring buffer on one CPU. Any number of events write to it, by PERF_EVENT_IOC_SET_OUTPUT. */
#pragma once

#include "profiler/sources/perf/perf_record.h"

struct ring {
	int fd;
	int cpu;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	/* Where the record being read begins. */
	uint64_t tail;
	/* Any thread may read the rest. The counts from its PERF_RECORD_LOST and _THROTTLE records.
	 */
	_Atomic uint64_t lost;
	_Atomic uint64_t throttles;
	/* It has been about half full, so it may have overflowed with no PERF_RECORD_LOST yet. */
	_Atomic bool was_crowded;
	/* The total size of the records read. */
	_Atomic uint64_t bytes;
};

/* Its descriptor becomes readable with `wake_at` bytes waiting. Returns 0 or an errno value. */
int ring_open(struct ring *ring, int cpu, size_t size, size_t wake_at);
void ring_close(struct ring *ring);
/* Passes every waiting event to `take`, which then owns it. */
void ring_read(struct ring *ring, const struct perf_event_attr *attr,
	       void (*take)(void *context, struct event *event), void *context);

/* Returns the descriptor, or -1 with errno set. */
int perf_open(const struct perf_event_attr *attr, int tid, int cpu, unsigned long flags);
