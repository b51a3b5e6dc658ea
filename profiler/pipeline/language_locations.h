/*
 * A profile's locations for the functions of languages. They go by their text and never by an
 * address, which another function can take over.
 */
#pragma once

#include "profiler/runtimes/chain.h"
#include "report/model/profile.h"

struct language_locations {
	struct profile *profile;
	/* From a hash of the text to a location's id, and from a language to its binary's. */
	struct pair_table *ids;
	struct pair_table *binaries;
};

void language_locations_init(struct language_locations *locations, struct profile *profile);
void language_locations_clear(struct language_locations *locations);

/* `language` is a static string, such as "python". The lines are innermost first. */
uint32_t language_location(struct language_locations *locations, const char *language,
			   const struct profile_line *lines, size_t count);
/* The location of the remark that says so. */
uint32_t language_remark(struct language_locations *locations, enum chain_fault fault);
