/* Chooses a recording's perf_event_attrs, within what this kernel and this user's rights allow. */
#pragma once

#include "profiler/events/sampling.h"
#include "profiler/sources/perf/event_syntax.h"

/*
 * A channel is one perf event: side-band records (mappings, forks, names), context switches, or the
 * samples of one -e. Each has its own rings, so that a flood of samples cannot cause the loss of a
 * mapping. CHANNEL_SAMPLES is the first -e's, and the others follow it.
 */
enum channel_kind {
	CHANNEL_TRACKING,
	CHANNEL_SWITCHES,
	CHANNEL_SAMPLES,
	CHANNEL_COUNT = CHANNEL_SAMPLES + MAX_SAMPLED_EVENTS
};

struct attributes {
	struct perf_event_spec of[CHANNEL_COUNT];
	size_t count;
	/* Kernel samples were wanted but not permitted, so exclude_kernel is set. */
	bool kernel_is_hidden;
};

/* Clear the attributes after a failure too. */
bool attributes_choose(struct attributes *attributes, const struct sampling *sampling,
		       GError **error);
void attributes_clear(struct attributes *attributes);
/* Whether this user can sample the event on a process of their own. */
bool perf_event_opens(const char *name);
/* Turns perf_event_open's errno, `cause`, into an error. `tid` is 0 for ourselves, -1 for a CPU. */
bool fail_to_open(const struct perf_event_spec *event, int tid, int cause, GError **error);
/* A number in /proc/sys/kernel, or -1. */
long kernel_setting(const char *name);
/* The kernel's lockdown keeps even root from reading its memory, with BPF or through tracefs. */
bool kernel_is_locked_down(void);
