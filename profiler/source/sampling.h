/* What a recording asks of the kernel. */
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
