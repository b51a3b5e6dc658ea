/*
 * Parses the kernel's PERF_RECORD_* records, from a ring buffer or a perf.data file, into events.
 */
#pragma once

#include <linux/perf_event.h>

#include "profiler/events/event.h"

/* A record that is read through a callback, as it may wrap around a ring or still be on disk. */
struct raw_record {
	struct perf_event_header header;
	/* Copies bytes from `offset` within the record. The caller has checked the bounds. */
	void (*read)(const struct raw_record *record, size_t offset, void *buffer, size_t size);
	void *source;
};

/* The bits of sample_regs_user that unwinding can use. */
uint64_t perf_register_mask(void);

/*
 * NULL for a record of no use to us, and for a damaged one, which also sets `*is_damaged`. Of a
 * sample's stack, only the dyn_size bytes that the kernel filled are read.
 */
struct event *perf_record_parse(const struct raw_record *record, const struct perf_event_attr *attr,
				bool *is_damaged);
/* The count in a PERF_RECORD_LOST, or 0 for any other record. */
uint64_t perf_record_lost(const struct raw_record *record);
/* The id of the perf event that wrote the record (PERF_SAMPLE_IDENTIFIER or _ID), or 0. */
uint64_t perf_record_id(const struct raw_record *record, const struct perf_event_attr *attr);
