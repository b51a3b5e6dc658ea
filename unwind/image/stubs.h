/* Names the stubs of the procedure linkage tables, which have no symbols. */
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

/* After stub_find has found none: narrows a range to the gap between those that have names. */
void stubs_narrow(const struct stubs *stubs, uint64_t address, struct code_range *range);
