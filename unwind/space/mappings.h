/*
 * A set of mappings that do not overlap, sorted by address. They lie in blocks, so that adding one
 * among the tens of thousands that a JIT makes moves only its neighbours.
 */
#pragma once

#include "unwind/base/vector.h"
#include "unwind/image/image.h"

#define BLOCK_CAPACITY 128

struct mapping {
	uint64_t start;
	uint64_t end;
	/* The load bias: an address in the process, less its ELF address. */
	uint64_t bias;
	/* Add this to an address to get its file offset. */
	uint64_t to_offset;
	struct unspool_image *image;
	void *tag;
};

/* It is never empty. */
struct mapping_block {
	/* That of its first mapping. */
	uint64_t start;
	VECTOR(struct mapping) mappings;
};

/* A zeroed set is empty. It holds a reference to each mapping's image. */
struct mapping_set {
	VECTOR(struct mapping_block) blocks;
};

/* The first mapping that ends after the address, or NULL. Any change to the set invalidates it. */
const struct mapping *mappings_next(const struct mapping_set *set, uint64_t address);
/* It must overlap none. False if memory ran out. */
bool mappings_add(struct mapping_set *set, struct mapping mapping);
/* Takes these addresses out of all mappings. False if memory ran out, with no change made. */
bool mappings_cut(struct mapping_set *set, uint64_t start, uint64_t end);
/* `into` is empty. False if memory ran out. */
bool mappings_copy(struct mapping_set *into, const struct mapping_set *from);
void mappings_clear(struct mapping_set *set);

#define for_each_mapping(each, set)                                        \
	for (const struct mapping *(each) = mappings_next(set, 0); (each); \
	     (each) = mappings_next(set, (each)->end))
