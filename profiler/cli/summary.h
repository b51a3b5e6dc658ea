/* How a recording went: the progress line, the closing summary, and --stats. */
#pragma once

#include "profiler/error.h"
#include "profiler/pipeline/pipeline.h"

struct summary {
	struct pipeline_counts counts;
	const char *event;
	/* How the stacks were taken. */
	const char *capture;
	uint64_t duration_ns;
	uint64_t lost;
	/* Records of mappings, forks and names. */
	uint64_t lost_tracking;
	uint64_t ring_bytes;
	bool kernel_is_hidden;
};

/* Redraws one line on stderr, which must be a terminal. */
void progress_show(const struct pipeline_counts *counts, uint64_t elapsed_ns);
void progress_erase(void);

void summary_print(const struct summary *summary);
bool summary_write_json(const struct summary *summary, const char *path, GError **error);

/* Adds what was unwound from a file. */
void summary_add(struct summary *summary, const struct pipeline_counts *counts,
		 const struct profile *profile);
/* As far as the stacks themselves tell. It points into the profile. */
struct summary summary_of_profile(const struct profile *profile);
