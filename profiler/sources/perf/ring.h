/* One of the kernel's ring buffers, on one CPU. Any number of descriptors can write to it. */
#pragma once

#include "profiler/sources/perf/perf_record.h"

struct ring {
	int fd;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	/* Where the record being read begins. */
	uint64_t tail;
	/* As its own records have told. */
	uint64_t lost;
	uint64_t throttles;
	/* Once it has been half full, it may have overflowed with no record to tell of it. */
	bool was_crowded;
	/* All that has crossed it. */
	uint64_t bytes;
};

/* Its descriptor becomes readable with `wake_at` bytes waiting. Returns 0 or an errno value. */
int ring_open(struct ring *ring, int cpu, size_t size, size_t wake_at);
void ring_close(struct ring *ring);
/* Passes every waiting event to `take`, which then owns it. */
void ring_read(struct ring *ring, const struct perf_event_attr *attr,
	       void (*take)(void *context, struct event *event), void *context);

/* Returns the descriptor, or -1 with errno set. */
int perf_open(const struct perf_event_attr *attr, int tid, int cpu, unsigned long flags);
