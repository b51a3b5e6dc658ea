/* The CPU time that a target has used, from /proc/PID/stat and getrusage. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct cpu_time {
	uint64_t user_ns;
	uint64_t system_ns;
};

/* Includes their live descendants, and the children that any of them has reaped. */
struct cpu_time cpu_time_of_processes(const GArray *pids);
struct cpu_time cpu_time_of_threads(const GArray *tids);
/* The CPU time of the children that we have reaped. */
struct cpu_time cpu_time_of_children(void);
/* How long a hypervisor has kept this machine's CPUs waiting since boot, in all. */
uint64_t stolen_ns(void);
