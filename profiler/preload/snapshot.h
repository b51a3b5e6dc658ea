/* Sends an allocation with the calling thread's registers and stack. */
#pragma once

#include "profiler/preload/lanes.h"

/* False if no lane has room. */
bool snapshot_send(const void *block, size_t size, uint32_t hits);
/* Copies memory of this process that may not be mapped. Returns whether all of it was. */
bool read_safely(void *buffer, uint64_t address, size_t size);
