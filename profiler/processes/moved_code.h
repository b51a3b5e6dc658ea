/*
 * Some programs copy their text to anonymous huge pages, and map those at the original address.
 * This recognises such a mapping as the file's, so that its CFI and symbols still apply.
 */
#pragma once

#include "profiler/binaries/binary.h"

/* Where a process has loaded a binary. */
struct placement {
	struct binary *binary;
	/* The load bias: run-time address minus ELF address. */
	uint64_t bias;
};

/* Records the load bias that a mapping of a file implies. */
void placements_add(GArray *placements, const struct mapping_event *mapping);
/*
 * If the anonymous mapping holds a copy of a loaded file's text, makes it a mapping of that file.
 */
void placements_find_original(const GArray *placements, int tid, struct mapping_event *mapping);
