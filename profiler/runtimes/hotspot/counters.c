#include "profiler/runtimes/hotspot/counters.h"

/* A JVM has a few hundred. */
#define MAX_COUNTERS 4096
#define LONGEST_NAME 96

uint64_t counter_address(struct hotspot *jvm, const char *name)
{
	const struct layout *layout = &jvm->layout;
	uint64_t start = field_read(jvm, 0, layout->counters_start),
		 end = field_read(jvm, 0, layout->counters_end),
		 entry = start + field_read(jvm, start, layout->first_counter);
	char text[LONGEST_NAME];

	for (size_t i = 0; i < MAX_COUNTERS && entry < end; i++) {
		remote_string(&jvm->vm.remote, entry + field_read(jvm, entry, layout->counter_name),
			      text, sizeof(text));
		if (strcmp(text, name) == 0)
			return entry + field_read(jvm, entry, layout->counter_value);
		entry += field_read(jvm, entry, layout->counter_size);
	}
	return 0;
}
