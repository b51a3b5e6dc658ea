/* Names the stubs of the procedure linkage tables, which have no symbols. */
#pragma once

#include "unwind/base/vector.h"
#include "unwind/image/bounds.h"
#include "unwind/unspool.h"

struct stub {
	uint64_t start;
	uint64_t end;
	char *name;
};

struct stubs {
	bool loaded;
	VECTOR(struct stub) sorted;
};

/* NULL if no stub with a name holds the address. The caller holds the image's lock. */
const struct stub *image_stub(struct unspool_image *image, uint64_t address);
void stubs_clear(struct stubs *stubs);

/* After image_stub has found none: narrows a range to the gap between those that have names. */
void image_narrow_by_stubs(const struct unspool_image *image, uint64_t address,
			   struct code_range *range);
