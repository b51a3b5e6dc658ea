/* The kernel's records, from a ring or from a perf.data file, as events. */
#pragma once

#include <linux/perf_event.h>

#include "profiler/events/event.h"

/* A record whose bytes need not lie in one piece, nor be in memory yet. */
struct raw_record {
	struct perf_event_header header;
	/* Copies bytes from `offset` within the record, which the caller has checked. */
	void (*read)(const struct raw_record *record, size_t offset, void *buffer, size_t size);
	void *source;
};

/* The bits of sample_regs_user that unwinding can use. */
uint64_t perf_register_mask(void);

/*
 * NULL for a record that says nothing about stacks, and for a damaged one, which also sets
 * `*is_damaged`. Only the live part of a stack is read.
 */
struct event *perf_record_parse(const struct raw_record *record, const struct perf_event_attr *attr,
				bool *is_damaged);
/* How many records this one says were lost. */
uint64_t perf_record_lost(const struct raw_record *record);
/* The id of the descriptor that a record came through, or 0. */
uint64_t perf_record_id(const struct raw_record *record, const struct perf_event_attr *attr);
