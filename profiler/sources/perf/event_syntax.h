/*
 * Reads an event as perf's -e takes it:
 *
 *   cycles:ppu    r1a8    cpu-clock/period=1000000/    cpu/event=0x3c,umask=1/k sched:sched_switch
 *
 * and also uprobe:BINARY:FUNCTION, and libpfm4's names.
 */
#pragma once

#include "profiler/sources/perf/pmus.h"
#include "profiler/sources/perf/uprobes.h"

#define MAX_CORE_KINDS 4

/* How one kind of core encodes an event. */
struct core_encoding {
	struct cpus cpus;
	uint32_t type;
	uint64_t configs[3];
};

struct perf_event_spec {
	/* As it was given, unless a name= term replaced it. */
	char *name;
	/* With several kinds of core, it has the first one's encoding. */
	struct perf_event_attr attr;
	/* The modifier P: the highest precise_ip that opens. */
	bool wants_most_precise;
	/* 0 if `attr` holds on every CPU. */
	size_t core_count;
	struct core_encoding cores[MAX_CORE_KINDS];
	/* It has a name if the tracepoint is a probe of ours. */
	struct uprobe probe;
};

/* Sets the fields that the text implies, and zeroes the rest. Clear the event after a failure too.
 */
bool perf_event_parse(const char *text, struct perf_event_spec *ret, GError **error);
void perf_event_clear(struct perf_event_spec *event);
/* False if the CPU's kind of core does not have the event. */
bool perf_event_on_cpu(const struct perf_event_spec *event, int cpu, struct perf_event_attr *ret);
/* Splits "a,b/x=1,y=2/,{c,d}:u" into its events. A group's modifiers go to each of its members. */
void perf_events_split(const char *list, GStrvBuilder *events);
