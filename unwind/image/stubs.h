/*
 * Names the stubs of the procedure linkage tables (PLT), which have no symbols. Each stub jumps
 * through a GOT slot, and that slot's relocation names the function.
 */
#pragma once

#include "unwind/sources/analysis/bounds.h"

struct stub {
	uint64_t start;
	uint64_t end;
	char *name;
};

struct stubs {
	bool loaded;
	VECTOR(struct stub) sorted;
};

/* NULL if no stub with a name holds the address. */
const struct stub *stub_find(struct stubs *stubs, struct analyser *analyser, uint64_t address);
void stubs_clear(struct stubs *stubs);

/* After stub_find has found nothing: narrows the range to the gap between named stubs. */
void stubs_narrow(const struct stubs *stubs, uint64_t address, struct code_range *range);
