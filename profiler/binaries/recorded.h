/* Opens the binaries that a saved profile names. */
#pragma once

#include "profiler/binaries/binary.h"
#include "profiler/binaries/folders.h"
#include "report/model/profile.h"

struct recorded_search {
	/* These two may be NULL. */
	struct folders *folders;
	char **directories;
	/* When the recording began, in nanoseconds since 1970, or 0. */
	uint64_t start_time;
	/* A debug file alone will not do. */
	bool needs_code;
};

/*
 * Looks in the folders, at the recorded path and in debuginfod. NULL if no file is the one that was
 * recorded, and `*why_not_ret` is then a static reason.
 */
struct binary *recorded_binary_open(const struct profile_binary *recorded,
				    const struct recorded_search *search, const char **why_not_ret);
