/* What a perf.data says about its recording: its events, its machine, and its binaries. */
#pragma once

#include <linux/perf_event.h>

#include "profiler/events/event.h"
#include "profiler/names/naming_options.h"

struct recorded_event {
	struct perf_event_attr attr;
	char *name;
	/* Its samples go into the profile. */
	bool is_chosen;
	uint64_t samples;
};

struct perf_header {
	GArray *events;
	/* From the id in a record to its event's index in `events`. */
	struct pair_table *event_ids;
	/* From a path to its file_identity. */
	GHashTable *build_ids;
	char *arch;
	char *command;
	struct kernel_reference kernel;
	/* The samples are in data.0, data.1 and so on beside it, as from `perf record --threads`.
	 */
	bool is_directory;
};

#define recorded_event(header, index) \
	(&g_array_index((header)->events, struct recorded_event, index))

void perf_header_init(struct perf_header *header);
void perf_header_clear(struct perf_header *header);
/*
 * `attr_size` is the writer's size of perf_event_attr, which may differ from ours. `ids` is an
 * array of uint64_t. False if there are too many events.
 */
bool perf_header_add_event(struct perf_header *header, const void *attr, size_t attr_size,
			   const void *ids, size_t ids_size);
/* Whether perf_header_add_feature reads this feature section (a HEADER_* number in perf). */
bool perf_header_wants_feature(uint64_t feature);
void perf_header_add_feature(struct perf_header *header, uint64_t feature, const void *bytes,
			     size_t size);
/* From the kernel's own mapping. Under --buildid-mmap, only that has its build id. */
void perf_header_set_kernel(struct perf_header *header, const struct mapping_event *text);
/* `bytes` holds one or more of perf's build id records. */
void perf_header_add_build_ids(struct perf_header *header, const void *bytes, size_t size);
/* Marks the events whose samples are taken: `wanted`, or if that is NULL, the first. */
bool perf_header_choose(struct perf_header *header, const char *wanted, const char *path,
			GError **error);
