/* What the analysis of one object's code reads, and what it keeps from one function to the next. */
#pragma once

#include "unwind/sources/analysis/code_map.h"
#include "unwind/sources/cfi/table.h"
#include "unwind/sources/sframe/sframe.h"

struct analyser {
	struct object *object;
	/* Only for where functions begin and end, and for their landing pads. */
	struct cfi_table *eh_frame;
	struct cfi_table *debug_frame;
	struct sframe_table *sframe;

	/* Made on first use. */
	struct code_map code_maps[CODE_MAP_KINDS];
	void *decoder;
	/* See landmarks.h. */
	bool has_probed;
	bool uses_landmarks;
};

/* For the architecture's `decode`. NULL if it has none, or if memory ran out. */
void *analyser_decoder(struct analyser *analyser);
/* Looks in .eh_frame, then in .debug_frame. */
bool analyser_find_fde(struct analyser *analyser, uint64_t address, struct fde *ret);
void analyser_clear(struct analyser *analyser);
