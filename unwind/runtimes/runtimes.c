/* The runtimes whose frames the walk can leave. Each is defined in its own folder. */
#include "unwind/walk/runtime.h"

extern const struct runtime runtime_glibc, runtime_go, runtime_hotspot, runtime_libgcc,
	runtime_retpoline, runtime_v8;

const struct runtime *const runtimes[] = {
	&runtime_glibc, &runtime_go, &runtime_hotspot, &runtime_libgcc, &runtime_retpoline,
	&runtime_v8,	NULL
};
