/* The JVM's performance counters, which jstat shows. */
#pragma once

#include "profiler/runtimes/hotspot/layout.h"

/* The address of that counter's 64-bit value. 0 if there is none, as under -XX:-UsePerfData. */
uint64_t counter_address(struct hotspot *jvm, const char *name);
