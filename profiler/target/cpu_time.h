/* The CPU time that a target has used, by the scheduler's own accounts. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct cpu_time {
	uint64_t user_ns;
	uint64_t system_ns;
};

/* With their descendants, and the children that they have waited for. */
struct cpu_time cpu_time_of_processes(const GArray *pids);
struct cpu_time cpu_time_of_threads(const GArray *tids);
/* Of the children that we have waited for. */
struct cpu_time cpu_time_of_children(void);
