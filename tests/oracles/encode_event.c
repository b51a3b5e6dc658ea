/* Prints TYPE:CONFIG:CONFIG1 of an event on each of CPUs 0 to 3, or "-": encode-event EVENT. */
#include <stdio.h>

#include "profiler/sources/perf/event_syntax.h"

int main(int argc, char **argv)
{
	static struct perf_event_spec event;
	g_autoptr(GError) error = NULL;
	struct perf_event_attr attr;

	if (argc != 2)
		return 2;
	if (!perf_event_parse(argv[1], &event, &error))
		puts(error->message);
	for (int cpu = 0; !error && cpu < 4; cpu++) {
		if (perf_event_on_cpu(&event, cpu, &attr))
			printf("%u:%llx:%llx\n", attr.type, attr.config, attr.config1);
		else
			puts("-");
	}
	perf_event_clear(&event);
	return error != NULL;
}
