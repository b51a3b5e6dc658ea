/* Takes samples of a set of threads, by perf's snapshots or by BPF, and tracks their mappings. */
#pragma once

#include "profiler/events/event.h"
#include "profiler/sources/perf/attributes.h"

/* One kind of perf event: a ring on each CPU, and the descriptors that write there. */
struct channel {
	bool is_used;
	GArray *rings;
	GArray *fds;
};

struct sampler {
	struct sampling sampling;
	struct attributes attributes;
	/* The numbers of those that are online. */
	GArray *cpus;
	struct channel channels[CHANNEL_COUNT];
	/* NULL if perf takes the snapshots. */
	struct bpf_sampler *bpf;
	/* Why `auto` did not take BPF, or NULL. */
	char *why_not_bpf;
};

struct sampler *sampler_new(const struct sampling *sampling, GError **error);
void sampler_free(struct sampler *sampler);

/* Checks, before any thread is followed, that there are descriptors for them all. */
bool sampler_budget(struct sampler *sampler, size_t thread_count, GError **error);
/* Tracks the thread, and samples it if `is_sampled`. One that is gone is no error. */
bool sampler_follow(struct sampler *sampler, int pid, int tid, bool is_sampled, GError **error);
/* For a whole machine, or if `cgroup` is not -1, for the cgroup that it is the directory of. */
bool sampler_follow_cpus(struct sampler *sampler, int cgroup, GError **error);
void sampler_stop(struct sampler *sampler);

/* Appends a struct pollfd for each ring of samples, or else for each ring of tracking. */
void sampler_list_rings(const struct sampler *sampler, bool of_samples, GArray *pollfds);
/* Passes every waiting event to `take`, which then owns it. */
void sampler_read(struct sampler *sampler, void (*take)(void *context, struct event *event),
		  void *context);
/* Once the rings have been read for the last time. */
struct sampler_totals sampler_totals(const struct sampler *sampler);
