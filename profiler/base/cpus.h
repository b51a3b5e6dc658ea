/* Sets of CPUs, as sysfs lists them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The largest NR_CPUS that a kernel can be built with. */
#define MAX_CPUS 8192

struct cpus {
	uint64_t bits[MAX_CPUS / 64];
};

/* Reads a file with a list such as "0-3,8". False, with an empty set, if there is no such file. */
bool cpus_read(const char *path, struct cpus *ret);
struct cpus cpus_online(void);
unsigned cpus_count(const struct cpus *cpus);
/* The lowest member that is at least `from`, or MAX_CPUS. */
int cpus_next(const struct cpus *cpus, int from);

static inline bool cpus_has(const struct cpus *cpus, int cpu)
{
	return cpus->bits[cpu / 64] >> cpu % 64 & 1;
}

static inline void cpus_add(struct cpus *cpus, int cpu)
{
	cpus->bits[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

#define for_each_cpu(cpu, cpus) \
	for (int(cpu) = cpus_next(cpus, 0); (cpu) < MAX_CPUS; (cpu) = cpus_next(cpus, (cpu) + 1))
