/* What sysfs says of the machine's performance monitoring units (PMUs). */
#pragma once

#include "profiler/base/cpus.h"
#include "profiler/base/error.h"
#include "profiler/sources/perf/abi.h"

/* False if there is no such PMU. */
bool pmu_type(const char *pmu, uint32_t *ret);
/* The CPUs that a PMU of one kind of core covers. False for any other PMU. */
bool pmu_cpus(const char *pmu, struct cpus *ret);
/* The PMUs of the CPUs themselves: one, or one for each kind of core. Free it with g_strfreev. */
char **pmus_of_cores(void);
/* The terms that a PMU's named event stands for, for g_free, or NULL. */
char *pmu_alias(const char *pmu, const char *name);
/* Puts the value into the bits that the PMU's format gives the term. */
bool pmu_set_term(const char *pmu, const char *term, uint64_t value, struct perf_event_attr *attr,
		  GError **error);

/*
 * The folders of the files that a glob pattern matches, sorted, without the first `prefix_length`
 * bytes, and with ":" for "/". Free it with g_strfreev.
 */
char **list_folders(const char *pattern, size_t prefix_length);
