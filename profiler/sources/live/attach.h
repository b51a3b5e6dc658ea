/* Starts sampling what is already running. It never stops or signals it. */
#pragma once

#include "profiler/sources/live/sampler.h"

/* Before attach_processes. With many threads it takes a while, which is no part of the recording.
 */
bool attach_prepare(struct sampler *sampler, const GArray *pids, GError **error);

/*
 * Each adds to `events` what the kernel would have told of names and mappings, and for waiting
 * time, the stacks of the threads that are blocked.
 */

/* Every thread of the processes and of their descendants. */
bool attach_processes(struct sampler *sampler, const GArray *pids, GPtrArray *events,
		      GError **error);
bool attach_threads(struct sampler *sampler, const GArray *tids, GPtrArray *events, GError **error);
/* The whole machine, or a cgroup and those below it if `cgroup` is not NULL. */
bool attach_cpus(struct sampler *sampler, const char *cgroup, GPtrArray *events, GError **error);
