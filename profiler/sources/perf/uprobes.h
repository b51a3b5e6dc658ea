/* Encodes uprobe:BINARY:FUNCTION, an event that fires at each call of a function. */
#pragma once

#include "profiler/base/error.h"
#include "profiler/sources/perf/abi.h"

#define UPROBE_PREFIX "uprobe:"

/*
 * BINARY is a path, a program on the PATH, or a library's name such as libc. `attr` then points to
 * `*path_ret`, which is for g_free.
 */
bool uprobe_encode(const char *text, struct perf_event_attr *attr, char **path_ret, GError **error);
