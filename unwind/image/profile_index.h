/*
 * The profiles that an image has published, by source and address.
 *
 * One writer at a time adds to it or empties it. Readers take no lock and never wait: an entry is
 * complete before it is linked in, never changes, and is freed only when no reader can hold it.
 */
#pragma once

#include <stdatomic.h>

#include "unwind/base/span.h"
#include "unwind/rules/profile.h"

/* A quarter of a skip list's entries reach each next level, so this serves a million functions. */
#define INDEX_LEVELS 10

struct index_entry {
	/* Spans of one source do not overlap. */
	struct span span;
	/* NULL where the source has nothing, so that this is known without a lock too. */
	struct profile *profile;
	/* The writer's list of all entries. */
	struct index_entry *older;
	struct index_entry *_Atomic next[];
};

/* A zeroed index is empty. */
struct profile_index {
	/* A skip list for each source. */
	struct index_entry *_Atomic heads[OBJECT_SOURCE_COUNT][INDEX_LEVELS];
	/* What the entries and their profiles take. Any thread may read it. */
	atomic_size_t bytes;
	/* How many lookups are in progress. */
	atomic_uint readers;
	struct index_entry *newest;
	/* Entries that were cleared, and are waiting to be freed until there are no readers. */
	struct index_entry *retired;
};

/* A rule, or NULL, and the address where it stops holding. */
struct found_row {
	const struct rule *rule;
	uint64_t end;
	/* Copied from the profile, which may be freed once the lookup is over. */
	bool has_profile;
	bool is_signal_trampoline;
};

/* `profile` is the source's for `span`, or NULL. */
struct found_row row_in_profile(const struct profile *profile, struct span span, uint64_t address);

/* For readers. False if nothing is published for the address. */
bool profile_index_row(struct profile_index *index, enum rule_source source, uint64_t address,
		       struct found_row *ret);

/* The rest are for the writer. */

/* NULL if nothing is published for the address. */
const struct index_entry *profile_index_find(struct profile_index *index, enum rule_source source,
					     uint64_t address);
/* `address` lies in `span` and in no entry. Owns `profile`. NULL if memory ran out. */
const struct index_entry *profile_index_add(struct profile_index *index, enum rule_source source,
					    uint64_t address, struct span span,
					    struct profile *profile);
void profile_index_clear(struct profile_index *index);
