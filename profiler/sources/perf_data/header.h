/* What a perf.data says about its recording: its events, its machine, and its binaries. */
#pragma once

#include <linux/perf_event.h>

#include "profiler/events/event.h"
#include "profiler/names/namer.h"

struct recorded_event {
	struct perf_event_attr attr;
	char *name;
	bool is_chosen;
	uint64_t samples;
};

struct perf_header {
	GArray *events;
	/* From a descriptor's id to its event's index. */
	GHashTable *event_ids;
	/* From a path to its file_identity. */
	GHashTable *build_ids;
	char *arch;
	char *command;
	struct kernel_reference kernel;
	bool is_directory;
};

#define recorded_event(header, index) \
	(&g_array_index((header)->events, struct recorded_event, index))

void perf_header_init(struct perf_header *header);
void perf_header_clear(struct perf_header *header);
/* The attributes are as long as the writer's were. False past the limit on events. */
bool perf_header_add_event(struct perf_header *header, const void *attr, size_t attr_size,
			   const void *ids, size_t ids_size);
/* Whether perf_header_add_feature has a use for it. */
bool perf_header_wants_feature(uint64_t feature);
void perf_header_add_feature(struct perf_header *header, uint64_t feature, const void *bytes,
			     size_t size);
/* One or more build id records. */
void perf_header_add_build_ids(struct perf_header *header, const void *bytes, size_t size);
/* Marks the events whose samples are taken: `wanted`, or if that is NULL, the first. */
bool perf_header_choose(struct perf_header *header, const char *wanted, const char *path,
			GError **error);
