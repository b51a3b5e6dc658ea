/* Attaches a sampler to targets that are already running, without stopping or signalling them. */
#pragma once

#include "profiler/sources/live/sampler.h"

/*
 * Call it before attach_processes. With many threads it may load BPF tracking, which is slow, so it
 * is a separate step that does not count towards the recording's duration.
 */
bool attach_prepare(struct sampler *sampler, const GArray *pids, GError **error);

/*
 * Each sends to `sink` the names and mappings that exist already, from /proc. If off-CPU time
 * is measured, it also sends the stacks of the threads that are blocked. For the first two,
 * `sink` is NULL when the same target is followed again, on new CPUs.
 */

/* Every thread of the processes and of their descendants. */
bool attach_processes(struct sampler *sampler, const GArray *pids, const struct event_sink *sink,
		      GError **error);
bool attach_threads(struct sampler *sampler, const GArray *tids, const struct event_sink *sink,
		    GError **error);
/* The whole machine, or a cgroup and those below it if `cgroup` is not NULL. */
bool attach_cpus(struct sampler *sampler, const char *cgroup, const struct event_sink *sink,
		 GError **error);
