/*
 * The perf events on a set of threads, and their rings. Each CPU has two: a large one for samples,
 * and a small one for mappings, forks and names, which samples can then never crowd out.
 */
#pragma once

#include "profiler/error.h"
#include "profiler/source/ring.h"

#define MAX_PERF_STACK_SIZE 65528

struct sampler_options {
	const char *event;
	/* One of the two is 0. */
	uint64_t frequency;
	uint64_t period;
	uint32_t stack_size;
	/* Wait for the thread's next exec. */
	bool from_exec;
};

struct sampler_cpu {
	int number;
	struct ring samples;
	struct ring tracking;
};

struct sampler {
	const char *event;
	struct perf_event_attr sample_attr;
	struct perf_event_attr tracking_attr;
	GArray *cpus;
	GArray *sample_fds;
	GArray *tracking_fds;
	/* The kernel may be sampled, but this user is not allowed to. */
	bool kernel_is_hidden;
};

struct sampler *sampler_new(const struct sampler_options *options, GError **error);
void sampler_free(struct sampler *sampler);

/* Samples the thread, and all that it starts from now on. One that is gone is no error. */
bool sampler_follow(struct sampler *sampler, int tid, GError **error);
void sampler_stop(struct sampler *sampler);

/* Records that found a ring full. Call them once the rings have been read for the last time. */
uint64_t sampler_lost_samples(const struct sampler *sampler);
uint64_t sampler_lost_tracking(const struct sampler *sampler);
size_t sampler_ring_bytes(const struct sampler *sampler);
/* The time that one sample stands for, or 0 if the event is no clock. */
uint64_t perf_period_ns(const struct perf_event_attr *attr);
