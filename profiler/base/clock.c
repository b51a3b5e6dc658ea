#include "profiler/base/clock.h"

#include <glib.h>
#include <stdbool.h>
#include <unistd.h>

/* timens_offsets describes the namespace that children will get, which may not be the task's. */
static int64_t read_offset(const char *process)
{
	g_autofree char *path = g_strconcat(process, "/timens_offsets", NULL), *text = NULL;
	g_autofree char *own_link = g_strconcat(process, "/ns/time", NULL);
	g_autofree char *next_link = g_strconcat(process, "/ns/time_for_children", NULL);
	g_autofree char *own = g_file_read_link(own_link, NULL),
			*next = g_file_read_link(next_link, NULL);
	int64_t seconds;
	char *at;

	if (g_strcmp0(own, next) != 0 || !g_file_get_contents(path, &text, NULL, NULL) ||
	    !(at = strstr(text, "monotonic")))
		return 0;
	seconds = strtoll(at + strlen("monotonic"), &at, 10);
	return seconds * (int64_t)NS_PER_SECOND + strtoll(at, NULL, 10);
}

int64_t time_namespace_offset(int pid)
{
	g_autofree char *process = g_strdup_printf("/proc/%d", pid);

	return read_offset(process);
}

uint64_t monotonic_ns(void)
{
	static int64_t offset;
	static gsize is_known;

	if (g_once_init_enter(&is_known)) {
		offset = read_offset("/proc/self");
		g_once_init_leave(&is_known, true);
	}
	return clock_ns(CLOCK_MONOTONIC) - (uint64_t)offset;
}
