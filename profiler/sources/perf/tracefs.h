/* The kernel's tracepoints, which tracefs lists. */
#pragma once

#include <stdint.h>

#include "profiler/base/error.h"

/* Its folder. If it is not mounted, root gets a mount that only this process sees. */
const char *tracefs_find(GError **error);
/* `name` is SUBSYSTEM:EVENT. */
bool tracepoint_id(const char *name, uint64_t *ret, GError **error);
/* Sorted. Empty if tracefs cannot be read. Free it with g_strfreev. */
char **tracepoints_list(void);
