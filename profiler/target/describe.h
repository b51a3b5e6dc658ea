/*
 * Synthesizes name and mapping events from /proc, for a process that is already running. Their
 * timestamps are 0.
 */
#pragma once

#include "profiler/events/event.h"

/* Appends an event for each thread's name and for each mapping. */
void describe_process(int pid, GPtrArray *events);
/* Appends an event for each executable mapping in that text of a maps file. */
void describe_code(const char *maps, int pid, int tid, GPtrArray *events);
/* Returns whether /proc/TID/maps lists anything. It is empty for a main thread that has exited. */
bool describe_mappings(int pid, int tid, GPtrArray *events);
/* The address of the ELF header of the file that is mapped at `code_address`, or 0. */
uint64_t find_load_address(int tid, uint64_t code_address);
/* Where each mapping ends, as rising uint64_t. Empty if the thread is gone. */
GArray *list_mapping_ends(int tid);
