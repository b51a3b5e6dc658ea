/* Mapped files that no path leads to. */
#pragma once

#include "profiler/source/event.h"

/* A memfd or a deleted file that the process still has open. -1 if there is none. */
int open_by_descriptor(const struct event *mapping);
/* Where the ELF file begins that holds `offset`. 0 if the whole file is one, or none does. */
uint64_t find_in_archive(int archive, uint64_t offset);
/* That ELF file, as a file of its own, or -1. */
int copy_from_archive(int archive, uint64_t start);
