#pragma once

#include "unwind/arch/arch.h"
#include "unwind/base/vector.h"

struct mapping {
	uint64_t start;
	uint64_t end;
	/* An address less this is its ELF address. */
	uint64_t bias;
	struct unspool_image *image;
	void *tag;
};

struct unspool_space {
	/*
	 * Random, and drawn again when a mapping changes. Walkers add it to addresses to make their
	 * cache keys, so one cache serves every space, and stale entries are never found.
	 */
	uint64_t version;
	const struct unspool_arch *arch;
	/* A fork may hold the same version, so even a mapping in a gap needs a new one. */
	bool shares_version;
	uint64_t random_state;
	struct unspool_space_options options;
	/* Sorted, and not overlapping. */
	VECTOR(struct mapping) mappings;
};

const struct mapping *space_find(const struct unspool_space *space, uint64_t address);
/* From the mapping's image, or else through the accessor. Returns how many bytes it read. */
size_t space_read_code(const struct unspool_space *space, const struct mapping *mapping,
		       uint64_t address, void *buffer, size_t size);
