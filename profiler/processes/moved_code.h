/* Recognises a file's code after a program has moved it to anonymous memory, for huge pages. */
#pragma once

#include "profiler/binaries/binary.h"

/* Where a process has a file. */
struct placement {
	struct binary *binary;
	/* An address less this is its ELF address. */
	uint64_t bias;
};

void placements_add(GArray *placements, const struct mapping_event *mapping);
/* If the anonymous mapping holds what a file's would, makes it a mapping of that file. */
void placements_find_original(const GArray *placements, int tid, struct mapping_event *mapping);
