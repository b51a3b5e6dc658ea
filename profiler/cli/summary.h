/* How a recording went: the closing summary, and --stats. */
#pragma once

#include "profiler/base/error.h"
#include "profiler/pipeline/pipeline.h"
#include "profiler/sources/live/recording.h"

struct summary {
	struct pipeline_counts counts;
	const char *event;
	/* "bpf", "perf" or "file". */
	const char *capture;
	uint64_t duration_ns;
	struct sampler_totals totals;
	/* The rest is only for live recordings. The time that an on-CPU sample stands for, or 0. */
	uint64_t period_ns;
	uint64_t alloc_interval;
	struct cpu_time cpu;
	uint64_t stolen_ns;
	bool kernel_is_hidden;
	bool pause_was_refused;
	const char *why_not_bpf;
};

/* Call it after recording_stop. The result points into the recording and the profile. */
struct summary summary_of_recording(const struct recording *recording,
				    const struct pipeline_counts *counts,
				    const struct profile *profile);

void summary_print(const struct summary *summary);
bool summary_write_json(const struct summary *summary, const char *path, GError **error);

/* Adds what was unwound from a file. */
void summary_add(struct summary *summary, const struct pipeline_counts *counts,
		 const struct profile *profile);
/* Derives the counts from the stacks' "[incomplete: ...]" frames. It points into the profile. */
struct summary summary_of_profile(const struct profile *profile);
