#include "unwind/walk/rule_cache.h"

#include <stdlib.h>
#include <string.h>

#include "unwind/base/vector.h"

#define FIRST_CACHE_BYTES ((size_t)1 << 15)
/* A collision costs a mispredicted branch, so the table stays mostly empty. */
#define ENTRIES_PER_KEY 4
/* Each page of a table that is outgrown has cost a page fault. */
#define GROWTH 4

static const struct packed_rule for_cursor = { .cfa_offset = UINT32_MAX, .kind = PACKED_COMPLEX };

/* Only an interrupted function can still have its return address in the link register. */
static struct packed_rule pack_with_link(const struct rule *rule, const struct unspool_arch *arch,
					 bool is_return)
{
	const struct place *link = &rule->return_address, *fp = rule_find(rule, arch->fp);
	struct packed_rule packed = { (uint32_t)rule->cfa.offset,
				      .from_fp = rule->cfa.base == arch->fp };

	if (link->kind == PLACE_REGISTER && link->base == arch->link && !link->offset)
		return is_return || fp ? for_cursor : packed;
	if (link->kind != PLACE_AT_CFA || link->offset > -arch->word_size ||
	    link->offset < -MIN(rule->cfa.offset, UINT16_MAX) ||
	    (fp && (fp->kind != PLACE_AT_CFA || fp->offset != link->offset - arch->word_size)))
		return for_cursor;
	packed.return_distance = (uint16_t)-link->offset;
	packed.kind = fp ? PACKED_WITH_FP : PACKED_SIMPLE;
	return packed;
}

struct packed_rule rule_pack(const struct rule *rule, const struct unspool_arch *arch,
			     bool is_return)
{
	const struct place *fp;
	int64_t size;

	if (!rule)
		return for_cursor;
	if (rule_is_root(rule))
		return (struct packed_rule){ .cfa_offset = UINT32_MAX, .kind = PACKED_ROOT };
	size = rule->cfa.offset;
	if ((rule->flags & ~(RULE_EH_RETURN | RULE_ONLY_AT_CALLS)) || rule_find(rule, arch->sp) ||
	    rule->cfa.kind != PLACE_REGISTER ||
	    (rule->cfa.base != arch->sp && rule->cfa.base != arch->fp) || size < arch->call_push ||
	    size > INT32_MAX)
		return for_cursor;
	if (!arch->call_push)
		return pack_with_link(rule, arch, is_return);
	if (rule->return_address.kind != PLACE_AT_CFA ||
	    rule->return_address.offset != -arch->word_size)
		return for_cursor;
	/* fp's slot must lie inside the frame, so that the CFA's bounds check covers it too. */
	fp = rule_find(rule, arch->fp);
	if (fp && (fp->kind != PLACE_AT_CFA || fp->offset > -arch->word_size ||
		   fp->offset < -size || fp->offset < INT16_MIN))
		return for_cursor;
	return (struct packed_rule){ .cfa_offset = (uint32_t)size,
				     .fp_offset = (int16_t)(fp ? fp->offset : 0),
				     .from_fp = rule->cfa.base == arch->fp };
}

static bool allocate(struct rule_cache *cache, size_t size)
{
	*cache = (struct rule_cache){ malloc(size), size - sizeof(struct cache_entry), 0 };
	/* A page from calloc would fault twice, as each entry is read before it is written. */
	if (cache->entries)
		explicit_bzero(cache->entries, size);
	return cache->entries;
}

bool rule_cache_init(struct rule_cache *cache)
{
	return allocate(cache, FIRST_CACHE_BYTES);
}

void rule_cache_clear(struct rule_cache *cache)
{
	free(cache->entries);
}

void rule_cache_empty(struct rule_cache *cache)
{
	memset(cache->entries, 0, cache->mask + sizeof(struct cache_entry));
	cache->count = 0;
}

static struct cache_entry *insert(struct rule_cache *cache, struct cache_entry entry)
{
	struct cache_entry *slot = rule_cache_probe(cache, entry.key);

	*slot = entry;
	cache->count++;
	return slot;
}

/* Keys that came first are the busiest, and have their home slots. They keep them. */
static void move_entries(struct rule_cache *from, struct rule_cache *to)
{
	struct cache_entry *end = from->entries + from->mask / sizeof(*end) + 1;

	for (int at_home = 1; at_home >= 0; at_home--) {
		for (struct cache_entry *entry = from->entries; entry < end; entry++) {
			if (entry->key && (rule_cache_home(from->entries, from->mask, entry->key) ==
					   entry) == at_home)
				insert(to, *entry);
		}
	}
	free(from->entries);
	*from = *to;
}

const struct cache_entry *rule_cache_add(struct rule_cache *cache, uint64_t key,
					 struct packed_rule rule)
{
	size_t size = cache->mask + sizeof(struct cache_entry);
	struct rule_cache grown;

	if (cache->count * ENTRIES_PER_KEY * sizeof(struct cache_entry) >= size) {
		if (size < MOST_CACHE_BYTES &&
		    allocate(&grown, MIN(GROWTH * size, MOST_CACHE_BYTES)))
			move_entries(cache, &grown);
		else
			rule_cache_empty(cache);
	}
	return insert(cache, (struct cache_entry){ key, rule });
}
