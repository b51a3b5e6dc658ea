#include "profiler/sources/perf/perf_names.h"

#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

/* libpfm4 knows these too, but its start-up reads a file for every tracepoint. */
static const struct {
	const char *name;
	uint32_t type;
	uint64_t config;
} common_events[] = {
	{ "cpu-clock", SOFTWARE(CPU_CLOCK) },
	{ "task-clock", SOFTWARE(TASK_CLOCK) },
	{ "page-faults", SOFTWARE(PAGE_FAULTS) },
	{ "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", SOFTWARE(EMULATION_FAULTS) },
	{ "cycles", HARDWARE(CPU_CYCLES) },
	{ "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", HARDWARE(CACHE_MISSES) },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES) },
};

bool perf_name_lookup(const char *name, struct perf_event_attr *attr)
{
	for (size_t i = 0; i < G_N_ELEMENTS(common_events); i++) {
		if (strcmp(name, common_events[i].name) == 0) {
			attr->type = common_events[i].type;
			attr->config = common_events[i].config;
			return true;
		}
	}
	return false;
}

const char *perf_name_of(const struct perf_event_attr *attr)
{
	for (size_t i = 0; i < G_N_ELEMENTS(common_events); i++) {
		if (attr->type == common_events[i].type &&
		    (uint32_t)attr->config == common_events[i].config)
			return common_events[i].name;
	}
	return NULL;
}

bool perf_name_encode(const char *name, struct perf_event_attr *attr)
{
	pfm_perf_encode_arg_t encoding = { .attr = attr, .size = sizeof(encoding) };

	*attr = (struct perf_event_attr){ .size = sizeof(*attr) };
	return pfm_initialize() == PFM_SUCCESS &&
	       pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT,
					 &encoding) == PFM_SUCCESS;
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
			if (g_str_has_prefix(name, "perf_count_") ||
			    (id == PFM_PMU_PERF_EVENT && strcmp(event.desc, "tracepoint") == 0))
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
