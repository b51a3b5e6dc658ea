/* The perf events that a recording opens, as far as this kernel and this user can have them. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>

#include "profiler/events/sampling.h"

/* Each has rings of its own, so that samples can never crowd out mappings, forks and names. */
enum channel_kind { CHANNEL_TRACKING, CHANNEL_SAMPLES, CHANNEL_SWITCHES, CHANNEL_COUNT };

struct attributes {
	const char *event;
	struct perf_event_attr of[CHANNEL_COUNT];
	/* The kernel may be sampled, but this user is not allowed to. */
	bool kernel_is_hidden;
};

bool attributes_choose(struct attributes *attributes, const struct sampling *sampling,
		       GError **error);
/* Explains why an event did not open. `tid` is 0 for ourselves, and -1 for a whole CPU. */
bool fail_to_open(const struct attributes *attributes, int tid, int cause, GError **error);
/* A number in /proc/sys/kernel, or -1. */
long kernel_setting(const char *name);
