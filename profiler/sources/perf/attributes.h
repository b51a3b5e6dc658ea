/* Chooses a recording's perf_event_attrs, within what this kernel and this user's rights allow. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>

#include "profiler/events/sampling.h"

/*
 * A channel is one perf event: side-band records (mappings, forks, names), samples, or context
 * switches. Each has its own rings, so that a flood of samples cannot cause the loss of a mapping.
 */
enum channel_kind { CHANNEL_TRACKING, CHANNEL_SAMPLES, CHANNEL_SWITCHES, CHANNEL_COUNT };

struct attributes {
	const char *event;
	struct perf_event_attr of[CHANNEL_COUNT];
	/* Kernel samples were wanted but not permitted, so exclude_kernel is set. */
	bool kernel_is_hidden;
};

bool attributes_choose(struct attributes *attributes, const struct sampling *sampling,
		       GError **error);
/* Turns perf_event_open's errno, `cause`, into an error. `tid` is 0 for ourselves, -1 for a CPU. */
bool fail_to_open(const struct attributes *attributes, int tid, int cause, GError **error);
/* A number in /proc/sys/kernel, or -1. */
long kernel_setting(const char *name);
