/* Loads the BPF programs and reads their ring buffer. Nothing is pinned, so they end when we do. */
#pragma once

#include "profiler/events/chain_copy.h"
#include "profiler/events/copy_plan.h"
#include "profiler/events/event.h"
#include "profiler/events/sampling.h"
#include "profiler/sources/perf/event_syntax.h"

struct bpf_sampler;

/*
 * `events` has an entry for each of the recording's events, which is NULL if perf samples that one.
 * Nothing is sent until a `follow` function names a target.
 */
struct bpf_sampler *bpf_sampler_new(const struct sampling *sampling,
				    const struct perf_event_spec *const events[MAX_SAMPLED_EVENTS],
				    const struct cpus *cpus, GError **error);
void bpf_sampler_free(struct bpf_sampler *bpf);

/* For a probe of an allocator, before anything is followed. `call` is an enum heap_call. */
void bpf_sampler_hook_allocator(struct bpf_sampler *bpf, uint64_t tracepoint, unsigned call);
/* Runs a function with those probes set in our own process, and returns its result. */
uint64_t bpf_sampler_run_probed(struct bpf_sampler *bpf, uint64_t (*function)(void));

/* Loads tracking.bpf.c, to report mappings, forks and names too. False if the kernel refuses it. */
bool bpf_sampler_track(struct bpf_sampler *bpf);
/* Makes `pid` a target. With SCOPE_THREADS, `tid` is sampled only if `is_sampled`. */
bool bpf_sampler_follow(struct bpf_sampler *bpf, int pid, int tid, bool is_sampled, GError **error);
/* Samples on these CPUs too. `cgroup` is a descriptor of a cgroup's directory, or -1 for none. */
bool bpf_sampler_follow_cpus(struct bpf_sampler *bpf, const struct cpus *cpus, int cgroup,
			     GError **error);
void bpf_sampler_stop(struct bpf_sampler *bpf);
/* Takes the programs and probes out, which can take a second. */
void bpf_sampler_detach(struct bpf_sampler *bpf);

int bpf_sampler_fd(const struct bpf_sampler *bpf);
/* Returns whether some events other than samples were lost since the last call. */
bool bpf_sampler_read(struct bpf_sampler *bpf, void (*take)(void *context, struct event *event),
		      void *context);
/* Each holds until the process runs another program. A child of fork inherits a chain_plan. */
void bpf_sampler_set_plan(struct bpf_sampler *bpf, uint32_t pid, const struct copy_plan *plan);
void bpf_sampler_set_chain_plan(struct bpf_sampler *bpf, uint32_t pid,
				const struct chain_plan *plan);
/*
 * A struct waiter for each thread that has been off-CPU since `time` or earlier, except those waits
 * that an earlier call returned.
 */
GArray *bpf_sampler_new_waiters(struct bpf_sampler *bpf, uint64_t time);
void bpf_sampler_add_totals(const struct bpf_sampler *bpf, struct sampler_totals *totals);
