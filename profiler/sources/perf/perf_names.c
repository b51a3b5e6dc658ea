#include "profiler/sources/perf/perf_names.h"

#include <perfmon/pfmlib_perf_event.h>
#include <string.h>
#include <unistd.h>

#include "profiler/sources/perf/ring.h"

bool perf_event_encode(const char *name, struct perf_event_attr *attr, GError **error)
{
	pfm_perf_encode_arg_t encoding = { .attr = attr, .size = sizeof(encoding) };
	int result;

	*attr = (struct perf_event_attr){ .size = sizeof(*attr) };
	/* Skip libpfm4 for the default event: its start-up reads a file for every tracepoint. */
	if (strcmp(name, "cpu-clock") == 0) {
		attr->type = PERF_TYPE_SOFTWARE;
		attr->config = PERF_COUNT_SW_CPU_CLOCK;
		return true;
	}
	if (strchr(name, ','))
		return fail_usage(error, "-e takes one event, not the list '%s'", name);
	result = pfm_initialize();
	if (result == PFM_SUCCESS)
		result = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT,
						   &encoding);
	if (result != PFM_SUCCESS)
		return fail(error,
			    "unknown event '%s': %s. `unspool events` lists those that work here",
			    name, pfm_strerror(result));
	attr->size = sizeof(*attr);
	return true;
}

bool perf_event_opens(const char *name)
{
	struct perf_event_attr attr;
	int fd;

	if (!perf_event_encode(name, &attr, NULL))
		return false;
	attr.disabled = attr.exclude_kernel = attr.exclude_hv = true;
	attr.sample_period = 1000000;
	fd = perf_open(&attr, 0, -1, 0);
	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

void perf_events_list(void (*visit)(void *context, const char *name, const char *description),
		      void *context)
{
	if (pfm_initialize() != PFM_SUCCESS)
		return;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

		if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present)
			continue;
		for (int i = pmu.first_event; i != -1; i = pfm_get_event_next(i)) {
			pfm_event_info_t event = { .size = sizeof(event) }, aliased = event;
			g_autofree char *name = NULL;

			if (pfm_get_event_info(i, PFM_OS_PERF_EVENT_EXT, &event) != PFM_SUCCESS)
				continue;
			/* The kernel's own events go by their short names, as in perf. */
			name = id == PFM_PMU_PERF_EVENT
				       ? g_ascii_strdown(event.name, -1)
				       : g_strconcat(pmu.name, "::", event.name, NULL);
			if (g_str_has_prefix(name, "perf_count_"))
				continue;
			if (event.equiv &&
			    pfm_get_event_info(pfm_find_event(event.equiv), PFM_OS_PERF_EVENT_EXT,
					       &aliased) == PFM_SUCCESS)
				event.desc = aliased.desc;
			visit(context, name,
			      g_str_has_prefix(event.desc, "PERF_COUNT_") ? "" : event.desc);
		}
	}
}

uint64_t perf_period_ns(const struct perf_event_attr *attr)
{
	if (!perf_event_is_clock(attr) || !attr->sample_period)
		return 0;
	return MAX(attr->freq ? UINT64_C(1000000000) / attr->sample_freq : attr->sample_period,
		   SHORTEST_CLOCK_PERIOD_NS);
}
