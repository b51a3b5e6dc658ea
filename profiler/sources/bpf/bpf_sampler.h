/* Loads the BPF program and reads its ring. Nothing is pinned: it all goes with our descriptors. */
#pragma once

#include <linux/perf_event.h>

#include "profiler/events/event.h"
#include "profiler/events/sampling.h"

struct bpf_sampler;

/* `attr` is the event to sample. It sends nothing until something is followed. */
struct bpf_sampler *bpf_sampler_new(const struct sampling *sampling,
				    const struct perf_event_attr *attr, const GArray *cpus,
				    GError **error);
void bpf_sampler_free(struct bpf_sampler *bpf);

/* Has the program report mappings, forks and names too. False if this kernel has no such hooks. */
bool bpf_sampler_track(struct bpf_sampler *bpf);
bool bpf_sampler_follow(struct bpf_sampler *bpf, int pid, int tid, bool is_sampled, GError **error);
bool bpf_sampler_follow_cpus(struct bpf_sampler *bpf, int cgroup, GError **error);
void bpf_sampler_stop(struct bpf_sampler *bpf);

int bpf_sampler_fd(const struct bpf_sampler *bpf);
/* Returns whether some events other than samples were lost since the last call. */
bool bpf_sampler_read(struct bpf_sampler *bpf, void (*take)(void *context, struct event *event),
		      void *context);
/* How much to take of those of the process's stacks whose ends are not known. 0 for all. */
void bpf_sampler_set_copy_limit(struct bpf_sampler *bpf, uint32_t pid, uint32_t bytes);
/* An array of struct waiter: those that have waited since `time`, and were not listed before. */
GArray *bpf_sampler_new_waiters(struct bpf_sampler *bpf, uint64_t time);
void bpf_sampler_add_totals(const struct bpf_sampler *bpf, struct sampler_totals *totals);
