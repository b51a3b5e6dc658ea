/* The parts of perf's ABI that Linux 5.10's headers lack, under names of our own. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#define FORMAT_LOST (UINT64_C(1) << 4)
#define MISC_MMAP_BUILD_ID (1 << 14)
#define BRANCH_COUNTERS (UINT64_C(1) << 19)
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define RECORD_CALLCHAIN_DEFERRED 22
/* A generic hardware event names its PMU in the high half of `config`. */
#define PMU_TYPE_SHIFT 32

/* The flags are bit fields in the word after read_format. */
static inline void attr_set_build_id(struct perf_event_attr *attr, bool is_wanted)
{
	const __u64 bit = UINT64_C(1) << 34;
	__u64 *flags =
		(__u64 *)((char *)attr + __builtin_offsetof(struct perf_event_attr, read_format)) +
		1;

	*flags = is_wanted ? *flags | bit : *flags & ~bit;
}
