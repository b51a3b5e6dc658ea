/*
 * The rule sources of one object, behind one interface. Each reads the object's bytes and gives a
 * function's rows. None caches a profile or takes a lock: that is left to whoever calls them.
 */
#pragma once

#include "unwind/sources/analysis/analysis.h"
#include "unwind/sources/go/table.h"

/* What each source keeps between lookups. It points into itself, so it must not move. */
struct sources {
	struct object *object;
	/* Interns every rule that a source gives. Rules outlive the profiles that use them. */
	struct rule_set rules;
	struct cfi_table eh_frame;
	struct cfi_table debug_frame;
	struct sframe_table sframe;
	struct go_table go;
	struct analyser analyser;
};

/* `sources` is zeroed, and the object need not be open yet. */
void sources_init(struct sources *sources, struct object *object);
void sources_clear(struct sources *sources);

/*
 * Builds the profile that one source has for the function at `address`, or gives NULL if it has
 * none. Narrows `span` to the addresses that would get the same answer. False if memory ran out.
 */
bool source_build_profile(struct sources *sources, enum rule_source source, uint64_t address,
			  struct span *span, struct profile **ret);
