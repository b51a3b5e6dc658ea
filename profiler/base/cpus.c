#include "profiler/base/cpus.h"

#include <glib.h>
#include <sys/sysinfo.h>

bool cpus_read(const char *path, struct cpus *ret)
{
	g_autofree char *text = NULL;

	*ret = (struct cpus){ 0 };
	if (!g_file_get_contents(path, &text, NULL, NULL))
		return false;
	for (char *at = text; g_ascii_isdigit(*at); at += *at == ',') {
		unsigned long first = strtoul(at, &at, 10),
			      last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		for (unsigned long cpu = first; cpu <= last && cpu < MAX_CPUS; cpu++)
			cpus_add(ret, (int)cpu);
	}
	return true;
}

struct cpus cpus_online(void)
{
	struct cpus cpus;

	/* A container may have no /sys. */
	if (!cpus_read("/sys/devices/system/cpu/online", &cpus)) {
		for (int cpu = MIN(get_nprocs_conf(), MAX_CPUS); cpu-- > 0;)
			cpus_add(&cpus, cpu);
	}
	return cpus;
}

unsigned cpus_count(const struct cpus *cpus)
{
	unsigned count = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(cpus->bits); i++)
		count += (unsigned)__builtin_popcountll(cpus->bits[i]);
	return count;
}

int cpus_next(const struct cpus *cpus, int from)
{
	for (; from < MAX_CPUS; from += 64 - from % 64) {
		uint64_t rest = cpus->bits[from / 64] >> from % 64;

		if (rest)
			return from + __builtin_ctzll(rest);
	}
	return MAX_CPUS;
}
