/* What the kernel would have told of a running process, as events with no time. */
#pragma once

#include "profiler/events/event.h"

/* Its threads' names, and its mappings. */
void describe_process(int pid, GPtrArray *events);
/* Returns whether the thread has any: a first thread that has exited shows none. */
bool describe_mappings(int pid, int tid, GPtrArray *events);
/* Where the ELF header of a mapping's file is in memory, or 0. */
uint64_t find_load_address(int tid, uint64_t code_address);
/* Where the mapping that holds `address` ends, or 0. `maps` is the text of a maps file. */
uint64_t end_of_mapping(const char *maps, uint64_t address);
