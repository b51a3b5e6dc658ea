#include "unwind/image/profile_index.h"

typedef struct index_entry *_Atomic atomic_link;

/*
 * Returns the last entry that starts at or before `address`, or NULL. Unless `links_ret` is NULL,
 * also gives for each level the link that leads past the address.
 */
static struct index_entry *search(atomic_link *links, uint64_t address, atomic_link **links_ret)
{
	struct index_entry *last = NULL;

	for (int level = INDEX_LEVELS - 1; level >= 0; level--) {
		for (struct index_entry *next;
		     (next = links[level]) && next->span.start <= address;) {
			last = next;
			links = next->next;
		}
		if (links_ret)
			links_ret[level] = &links[level];
	}
	return last;
}

const struct index_entry *profile_index_find(struct profile_index *index, enum rule_source source,
					     uint64_t address)
{
	const struct index_entry *entry = search(index->heads[source], address, NULL);

	/* An end of UINT64_MAX is inclusive, or the highest address would be in no span. */
	return entry && (address < entry->span.end || entry->span.end == UINT64_MAX) ? entry : NULL;
}

struct found_row row_in_profile(const struct profile *profile, struct span span, uint64_t address)
{
	struct found_row row = { .end = UINT64_MAX };

	if (profile) {
		row.rule = profile_rule(profile, address, &row.end);
		row.has_profile = true;
		row.is_signal_trampoline = profile->is_signal_trampoline;
	}
	row.end = MIN(row.end, span.end);
	return row;
}

bool profile_index_row(struct profile_index *index, enum rule_source source, uint64_t address,
		       struct found_row *ret)
{
	const struct index_entry *entry;

	index->readers++;
	entry = profile_index_find(index, source, address);
	if (entry)
		*ret = row_in_profile(entry->profile, entry->span, address);
	index->readers--;
	return entry;
}

/*
 * Counting a reader and resetting a head are sequentially consistent. So a reader that is not
 * counted here yet will load the heads after their reset, and cannot reach a retired entry.
 */
static void free_retired(struct profile_index *index)
{
	if (!index->retired || index->readers)
		return;
	for (struct index_entry *entry; (entry = index->retired); free(entry)) {
		index->retired = entry->older;
		free(entry->profile);
	}
}

/* An entry's random height comes from a hash, so an index has the same shape in every run. */
static size_t height_for(uint64_t start)
{
	return 1 + (size_t)__builtin_ctzll(hash_bytes(&start, sizeof(start)) >> 32 |
					   UINT64_C(1) << 2 * (INDEX_LEVELS - 1)) /
			   2;
}

const struct index_entry *profile_index_add(struct profile_index *index, enum rule_source source,
					    uint64_t address, struct span span,
					    struct profile *profile)
{
	atomic_link *links[INDEX_LEVELS];
	const struct index_entry *before = search(index->heads[source], address, links),
				 *after = *links[0];
	size_t height = height_for(span.start),
	       size = sizeof(struct index_entry) + height * sizeof(atomic_link);
	struct index_entry *entry = malloc(size);

	free_retired(index);
	if (!entry) {
		free(profile);
		return NULL;
	}
	/* The functions of a damaged table can overlap. */
	if (before)
		span_cut(&span, address, before->span.end);
	if (after)
		span_cut(&span, address, after->span.start);
	*entry = (struct index_entry){ span, profile, index->newest };
	for (size_t level = 0; level < height; level++)
		atomic_init(&entry->next[level], *links[level]);
	for (size_t level = 0; level < height; level++)
		atomic_store_explicit(links[level], entry, memory_order_release);
	index->newest = entry;
	index->bytes += size + (profile ? profile_size(profile) : 0);
	return entry;
}

void profile_index_clear(struct profile_index *index)
{
	for (size_t source = 0; source < OBJECT_SOURCE_COUNT; source++) {
		for (size_t level = 0; level < INDEX_LEVELS; level++) {
			if (index->heads[source][level])
				index->heads[source][level] = NULL;
		}
	}
	for (struct index_entry *entry; (entry = index->newest); index->retired = entry) {
		index->newest = entry->older;
		entry->older = index->retired;
	}
	index->bytes = 0;
	free_retired(index);
}
