/* Opens the perf events that run the BPF programs. */
#pragma once

#include "profiler/events/sampling.h"
#include "profiler/sources/perf/event_syntax.h"

struct bpf_program;
struct hooks;

struct hooks *hooks_new(enum scope scope);
/* It detaches the programs too. */
void hooks_close(struct hooks *hooks);
void hooks_free(struct hooks *hooks);

/* Nothing is opened until the calls below. The program can read `cookie`. */
void hooks_add(struct hooks *hooks, const struct perf_event_spec *event,
	       const struct bpf_program *program, uint64_t cookie);

/* These two set errno. `cgroup` is a descriptor of a cgroup's directory, or -1. */
bool hooks_open_on_cpus(struct hooks *hooks, const struct cpus *cpus, int cgroup);
/* A probe is set only in the processes that are given here, and in those that they start. */
bool hooks_open_in_thread(struct hooks *hooks, int tid);
/* How often the kernel did not run a tracepoint's program, as it had interrupted another. */
uint64_t hooks_missed(const struct hooks *hooks);
