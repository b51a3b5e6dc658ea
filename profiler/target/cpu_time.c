#include "profiler/target/cpu_time.h"

#include <sys/resource.h>

#include "profiler/base/clock.h"
#include "profiler/target/proc.h"

static struct cpu_time add_up(const GArray *ids, bool are_threads)
{
	struct cpu_time sum = { 0 };

	for (guint i = 0; i < ids->len; i++) {
		int id = g_array_index(ids, int, i);
		/* utime, stime, cutime and cstime. */
		uint64_t ticks[4] = { 0 };

		stat_fields(id, are_threads ? id : 0, STAT_USER_TIME, are_threads ? 2 : 4, ticks);
		sum.user_ns += ticks_to_ns(ticks[0] + ticks[2]);
		sum.system_ns += ticks_to_ns(ticks[1] + ticks[3]);
	}
	return sum;
}

struct cpu_time cpu_time_of_processes(const GArray *pids)
{
	g_autoptr(GArray) family = g_array_copy((GArray *)pids);

	add_descendants(family);
	return add_up(family, false);
}

struct cpu_time cpu_time_of_threads(const GArray *tids)
{
	return add_up(tids, true);
}

static uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_usec * NS_PER_US;
}

struct cpu_time cpu_time_of_children(void)
{
	struct rusage usage;

	getrusage(RUSAGE_CHILDREN, &usage);
	return (struct cpu_time){ timeval_ns(usage.ru_utime), timeval_ns(usage.ru_stime) };
}

uint64_t stolen_ns(void)
{
	/* In /proc/stat's first line, after user, nice, system, idle, iowait, irq and softirq. */
	const int steal_field = 8;
	g_autofree char *text = NULL;
	uint64_t ticks = 0;
	char *at;

	if (!g_file_get_contents("/proc/stat", &text, NULL, NULL) || !(at = strchr(text, ' ')))
		return 0;
	for (int field = 0; field < steal_field; field++)
		ticks = strtoull(at, &at, 10);
	return ticks_to_ns(ticks);
}
