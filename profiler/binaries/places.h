/* Where the file behind a mapping may be found, and whether a file found there can be it. */
#pragma once

#include <sys/stat.h>

#include "profiler/events/event.h"

enum place_kind {
	/* A wrong file here is the reason to give for not using the binary. */
	PLACE_EXPECTED,
	/* It often holds another file. */
	PLACE_GUESSED,
	/* perf record's own copy. */
	PLACE_PERF_CACHE,
};

struct file_place {
	/* Returns a descriptor, or -1. */
	int (*open)(const struct event *mapping);
	enum place_kind kind;
};

/* The surest first. The list ends with one that has no function. */
const struct file_place *file_places(bool is_live);
/* For a mapping with no build id. `recorded_at` is when a perf.data was written, or 0. */
bool may_be_mapped_file(int fd, const struct stat *status, const struct file_identity *identity,
			time_t recorded_at);
