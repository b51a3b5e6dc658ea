/* A recording's sampling settings, and the sampler's statistics at its end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_EVENT "cpu-clock"
#define DEFAULT_FREQUENCY 999
#define MAX_SAMPLED_EVENTS 8
#define DEFAULT_ALLOC_INTERVAL (512 << 10)
#define MAX_PERF_STACK_SIZE 65528
#define DEFAULT_BPF_STACK_SIZE (1 << 20)
#define MAX_BPF_STACK_SIZE (16 << 20)

enum capture_method { CAPTURE_AUTO, CAPTURE_PERF, CAPTURE_BPF };

/* What is sampled. Code compares these with < and >=, so their order matters. */
enum scope {
	/* A command that we start, from its exec on, with all its threads and descendants. */
	SCOPE_COMMAND,
	/* Running processes, with all their threads and descendants. */
	SCOPE_PROCESSES,
	SCOPE_THREADS,
	SCOPE_CGROUP,
	SCOPE_SYSTEM,
};

struct sampling {
	/* It ends in NULL, and is empty only if allocations are sampled. */
	const char *const *events;
	/* At most one of the two is set. */
	uint64_t frequency;
	uint64_t period;
	/* 0 for the capture method's default. */
	uint32_t stack_size;
	enum capture_method capture;
	enum scope scope;
	/* Whether on-CPU time and off-CPU time are measured. --wall sets both. */
	bool counts_running;
	bool counts_waiting;
	/* Without BPF, stop a thread for each sample, to copy its interpreter's chain. */
	bool pauses;
	/* If not 0, allocations are sampled, one for so many bytes. */
	uint64_t alloc_interval;
};

struct sampler_totals {
	uint64_t lost_samples;
	/* Samples that the kernel counted as lost although the rings had room. */
	uint64_t skipped_samples;
	/* Lost records of mappings, forks and names. */
	uint64_t lost_tracking;
	uint64_t throttles;
	/* The total size of the ring buffers. */
	uint64_t ring_bytes;
	/* The bytes of samples that passed through them. */
	uint64_t sample_bytes;
	/* The final count of perf's cpu-clock or task-clock event, or 0. */
	uint64_t clock_ns;

	/* The rest is for allocations. */
	uint64_t lost_frees;
	uint64_t preloaded_programs;
	/* Those that were left out, as they have a pid namespace of their own. */
	uint64_t foreign_processes;
	/* How many calls the probes trapped, and what that cost the target. */
	uint64_t probed_calls;
	uint64_t probing_ns;
	/* Samples whose address the probes could not learn. */
	uint64_t unfollowed_samples;
};
