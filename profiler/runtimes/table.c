/* The list of runtimes. Each is defined in its own folder. */
#include "profiler/runtimes/runtime.h"

extern const struct runtime go_runtime, hotspot_runtime, jitdump_runtime, perf_map_runtime,
	php_runtime, python_runtime, ruby_runtime, v8_runtime;

const struct runtime *const known_runtimes[] = {
	&go_runtime,	  &perf_map_runtime, &jitdump_runtime,
	&python_runtime,  &php_runtime,	     &ruby_runtime,
	&hotspot_runtime, &v8_runtime,	     NULL
};
