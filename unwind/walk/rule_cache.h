/* From an address to the packed form of its rule: all that the fast walk reads for a frame. */
#pragma once

#include "unwind/arch/arch.h"

enum packed_kind {
	/* The CFA is sp or fp plus an offset, and the return address is at a fixed place. */
	PACKED_SIMPLE,
	/* The same with a link register, if fp is saved just below the return address. */
	PACKED_WITH_FP,
	PACKED_ROOT,
	/* Only the cursor can apply it. */
	PACKED_COMPLEX,
};

struct packed_rule {
	/*
	 * UINT32_MAX for the last two kinds. The CFA then lies past the end of any range,
	 * so the bounds check rejects the rule, and the fast walk need not test `kind`.
	 */
	uint32_t cfa_offset;
	union {
		/* Where the caller's fp is saved, from the CFA. 0 if fp keeps its value. */
		int16_t fp_offset;
		/* With a link register: how far below the CFA it is saved. 0 if it is not. */
		uint16_t return_distance;
	};
	bool from_fp;
	uint8_t kind;
};

/* How many bytes of a range the fast walk uses. It must stay below that UINT32_MAX. */
#define MAX_PACKED_RANGE (UINT32_MAX - 1)

#define MOST_CACHE_BITS 21
#define MOST_CACHE_BYTES ((size_t)1 << MOST_CACHE_BITS)

struct cache_entry {
	/* A site's key, or 0. */
	uint64_t key;
	struct packed_rule rule;
};

/* Open addressing. It grows to a limit, and is then emptied whenever it fills. */
struct rule_cache {
	struct cache_entry *entries;
	/* The offset of the last entry, in bytes. */
	size_t mask;
	size_t count;
};

/* `rule` may be NULL. */
struct packed_rule rule_pack(const struct rule *rule, const struct unspool_arch *arch,
			     bool is_return);

bool rule_cache_init(struct rule_cache *cache);
void rule_cache_clear(struct rule_cache *cache);
void rule_cache_empty(struct rule_cache *cache);
/* The key must be new. This may move every entry. */
const struct cache_entry *rule_cache_add(struct rule_cache *cache, uint64_t key,
					 struct packed_rule rule);

/* The first slot that is probed for a key. */
static inline struct cache_entry *rule_cache_home(struct cache_entry *entries, size_t mask,
						  uint64_t key)
{
	return (void *)((char *)entries + (key * HASH_MULTIPLIER >> (64 - MOST_CACHE_BITS) & mask));
}

/* The key's entry, or else the empty one where it would go. */
static inline struct cache_entry *rule_cache_probe(const struct rule_cache *cache, uint64_t key)
{
	struct cache_entry *entry = rule_cache_home(cache->entries, cache->mask, key);

	while (entry->key != key && entry->key != 0)
		entry = (char *)entry == (char *)cache->entries + cache->mask ? cache->entries
									      : entry + 1;
	return entry;
}
