/*
 * The places to look for a mapping's file, and the check that a file found there is the right one.
 */
#pragma once

#include <sys/stat.h>

#include "profiler/events/event.h"

enum place_kind {
	/* The file should be here, so a mismatch is what the user is told. */
	PLACE_EXPECTED,
	/* Only a guess, such as /proc/PID/exe, so a mismatch means nothing. */
	PLACE_GUESSED,
	/* The copy that `perf record` made in ~/.debug. */
	PLACE_PERF_CACHE,
};

struct file_place {
	/* Returns a descriptor, or -1. */
	int (*open)(const struct event *mapping);
	enum place_kind kind;
};

/* The most reliable place comes first. The list ends with an entry whose `open` is NULL. */
const struct file_place *file_places(bool is_live);
/*
 * For a mapping with no build id: checks the inode, and that the file was not modified after
 * `recorded_at`, which is when the perf.data was written, or 0.
 */
bool may_be_mapped_file(int fd, const struct stat *status, const struct file_identity *identity,
			time_t recorded_at);
