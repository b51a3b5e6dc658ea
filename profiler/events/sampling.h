/* What a recording asks of the kernel, and what the kernel says of it afterwards. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_PERF_STACK_SIZE 65528
#define DEFAULT_BPF_STACK_SIZE (1 << 20)
#define MAX_BPF_STACK_SIZE (16 << 20)

enum capture_method { CAPTURE_AUTO, CAPTURE_PERF, CAPTURE_BPF };

enum scope {
	/* From the next exec of a process on, with all that it starts. */
	SCOPE_COMMAND,
	/* Processes, with all that they start. */
	SCOPE_PROCESSES,
	SCOPE_THREADS,
	SCOPE_CGROUP,
	SCOPE_SYSTEM,
};

struct sampling {
	const char *event;
	/* One of the two is 0. */
	uint64_t frequency;
	uint64_t period;
	/* 0 for the capture method's default. */
	uint32_t stack_size;
	enum capture_method capture;
	enum scope scope;
	bool counts_running;
	bool counts_waiting;
};

struct sampler_totals {
	uint64_t lost_samples;
	/* Those that the kernel gave up although the rings had room. */
	uint64_t skipped_samples;
	/* Records of mappings, forks and names. */
	uint64_t lost_tracking;
	uint64_t throttles;
	uint64_t ring_bytes;
	/* What the samples took in the rings. */
	uint64_t sample_bytes;
	/* How long the clock event ran, or 0. */
	uint64_t clock_ns;
};
