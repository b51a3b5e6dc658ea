/* Recognises a file's code after a program has moved it to anonymous memory, for huge pages. */
#pragma once

#include "profiler/pipeline/binaries.h"

struct load {
	struct binary *binary;
	/* An address less this is its ELF address. */
	uint64_t bias;
};

void loads_note(GArray *loads, const struct mapping_event *mapping);
/* If the anonymous mapping holds what a file's would, makes it a mapping of that file. */
void loads_find_original(const GArray *loads, int tid, struct mapping_event *mapping);
