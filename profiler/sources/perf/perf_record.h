/*
 * Parses the kernel's PERF_RECORD_* records, from a ring buffer or a perf.data file, into events.
 */
#pragma once

#include "profiler/events/event.h"
#include "profiler/sources/perf/abi.h"

#define MAX_GROUP_SIZE 64

/* A record that is read through a callback, as it may wrap around a ring or still be on disk. */
struct raw_record {
	struct perf_event_header header;
	/* Copies bytes from `offset` within the record. The caller has checked the bounds. */
	void (*read)(const struct raw_record *record, size_t offset, void *buffer, size_t size);
	void *source;
	/* If not 0, it lies at this offset in the file `fd`, and a sample's stack is left there. */
	uint64_t position;
	int fd;
};

/* What a record says beside its event. */
struct record_extras {
	bool is_damaged;
	/* It is a sample whose user frames come later, or those frames. See perf_data/deferred.h.
	 */
	bool is_deferred;
	uint64_t cookie;
	/* The running counts of the members of the sample's group, as under perf's :S. */
	size_t counter_count;
	struct {
		uint64_t value;
		uint64_t id;
	} counters[MAX_GROUP_SIZE];
};

/* The bits of sample_regs_user that unwinding can use. */
uint64_t perf_register_mask(void);

/*
 * NULL for a record of no use to us, and for a damaged one, which the extras tell apart. Of a
 * sample's stack, only the dyn_size bytes that the kernel filled are read.
 */
struct event *perf_record_parse(const struct raw_record *record, const struct perf_event_attr *attr,
				struct record_extras *extras);
/* The count in a PERF_RECORD_LOST, or 0 for any other record. */
uint64_t perf_record_lost(const struct raw_record *record);
/* The id of the perf event that wrote the record (PERF_SAMPLE_IDENTIFIER or _ID), or 0. */
uint64_t perf_record_id(const struct raw_record *record, const struct perf_event_attr *attr);
