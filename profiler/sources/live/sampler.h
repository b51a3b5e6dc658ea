/*
 * Samples a set of threads, with perf's stack dumps or with BPF, and tracks their mappings. To
 * follow a thread is to open perf events on it, or mark it as a target for BPF.
 */
#pragma once

#include "profiler/events/event.h"
#include "profiler/sources/heap/preload.h"
#include "profiler/sources/live/pause.h"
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
	/* The CPUs that were online at the last look, and all that have rings. */
	struct cpus online;
	struct cpus covered;
	/* Where the `follow` functions open events: on those that are new, and at first on all. */
	struct cpus fresh;
	bool has_added_cpus;
	/* A descriptor of the directory of the cgroup that is followed, or -1. */
	int cgroup;
	size_t ring_size;
	struct channel channels[CHANNEL_COUNT];
	/* NULL if perf takes the snapshots. */
	struct bpf_sampler *bpf;
	/* Why `--capture auto` fell back to perf, or NULL. */
	char *why_not_bpf;
	struct chain_plans *chain_plans;
	/* NULL unless threads are paused. */
	struct pauser *pauser;
	/* For allocations, one of these is not NULL. With the first, nothing else is used. */
	struct preload *preload;
	struct allocators *allocators;
};

/* Takes `preload`, which may be NULL. */
struct sampler *sampler_new(const struct sampling *sampling, struct preload *preload,
			    GError **error);
void sampler_free(struct sampler *sampler);

/* If allocations are sampled, call it before following those processes. */
bool sampler_probe_allocators(struct sampler *sampler, const GArray *pids, GError **error);
/*
 * Call it before following threads. If their perf events would exceed the limit on open files, it
 * moves tracking to BPF, or fails if it cannot.
 */
bool sampler_budget(struct sampler *sampler, size_t thread_count, GError **error);
/* Tracks the thread's mappings, and samples it if `is_sampled`. It may have exited already. */
bool sampler_follow(struct sampler *sampler, int pid, int tid, bool is_sampled, GError **error);
/* Takes `cgroup`, a descriptor of a cgroup's directory, or -1 for the whole machine. */
bool sampler_follow_cpus(struct sampler *sampler, int cgroup, GError **error);
void sampler_stop(struct sampler *sampler);

/* Whether samples can have interpreters' chains. */
bool sampler_copies_chains(const struct sampler *sampler);
void sampler_set_chain_plan(struct sampler *sampler, uint32_t pid, const struct chain_plan *plan);
/* As in blocked.h, with their chains. It passes the samples to the sink. */
void sampler_snapshot_blocked(struct sampler *sampler, GArray *waiters,
			      const struct event_sink *sink);

/* Whether a CPU has come online since the last call. */
bool sampler_has_new_cpus(struct sampler *sampler);
/*
 * Samples those CPUs too. Nothing may read the rings meanwhile. Unless whole CPUs are sampled,
 * follow each thread once more afterwards.
 */
bool sampler_add_cpus(struct sampler *sampler, GError **error);

/* Appends a struct pollfd for each ring of samples, or else for each ring of tracking. */
void sampler_list_rings(const struct sampler *sampler, bool of_samples, GArray *pollfds);
/* Passes every waiting event to `take`, which then owns it. */
void sampler_read(struct sampler *sampler, void (*take)(void *context, struct event *event),
		  void *context);
/* So far. It may run beside sampler_read. */
struct sampler_totals sampler_totals(const struct sampler *sampler);
