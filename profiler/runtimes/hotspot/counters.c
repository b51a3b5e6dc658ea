#include "profiler/runtimes/hotspot/counters.h"

/* The most that -XX:PerfDataMemorySize allows. */
#define MAX_COUNTERS_SIZE (2 << 20)

uint64_t counter_address(struct hotspot *jvm, const char *name)
{
	const struct layout *layout = &jvm->layout;
	uint64_t start =
		layout->counters_start.width ? field_read(jvm, 0, layout->counters_start) : 0;
	uint64_t size = start ? field_read(jvm, 0, layout->counters_end) - start : 0;
	g_autofree uint8_t *copy = remote_copy(&jvm->vm.remote, start, size, MAX_COUNTERS_SIZE);
	size_t name_size = strlen(name) + 1;

	if (!copy || !size)
		return 0;
	/* Room for the head of an entry at the very end. */
	copy = g_realloc(copy, size + MAX_STRUCT_SIZE);
	memset(copy + size, 0, MAX_STRUCT_SIZE);
	for (uint64_t at = field_in(copy, layout->first_counter), length = 1; at < size && length;
	     at += MIN(length, size)) {
		uint64_t name_at = at + MIN(field_in(copy + at, layout->counter_name), size);

		if (name_at + name_size <= size && memcmp(copy + name_at, name, name_size) == 0)
			return start + at + field_in(copy + at, layout->counter_value);
		length = field_in(copy + at, layout->counter_size);
	}
	return 0;
}
