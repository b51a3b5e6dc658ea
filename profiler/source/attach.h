/* Starts sampling processes that are already running. It never stops or signals them. */
#pragma once

#include "profiler/source/sampler.h"

/* Fails unless `pid` is a live process, and says which process a mere thread belongs to. */
bool process_check(int pid, GError **error);
/* Free it with g_free. NULL if the process is gone. */
char *process_name(int pid);

/*
 * Follows every thread of the processes in `pids` and of their descendants, and adds to `events`
 * what the kernel would have told of their names and mappings.
 */
bool attach(struct sampler *sampler, const GArray *pids, GPtrArray *events, GError **error);
/* The names and mappings of one process, as they are now. */
void describe_process(int pid, GPtrArray *events);
