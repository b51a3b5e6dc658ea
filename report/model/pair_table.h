/*
 * A hash table from a pair of 32-bit ids, or any 64-bit key, to an id. Reading and merging profiles
 * is mostly lookups in these, so a lookup is inline and touches one cache line.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

G_STATIC_ASSERT(sizeof(gpointer) == sizeof(uint64_t));

struct __attribute__((packed, aligned(4))) pair_slot {
	uint64_t key;
	/* The id plus one, or 0 in an empty slot. */
	uint32_t stored;
};

/* Open addressing with linear probing. It is at most half full. */
struct pair_table {
	struct pair_slot *slots;
	size_t mask;
	size_t count;
};

struct pair_table *pair_table_new(void);
void pair_table_free(struct pair_table *table);
typedef struct pair_table PairTable;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PairTable, pair_table_free)
void pair_table_clear(struct pair_table *table);
/* The same, but it keeps the room that it needed, for as many keys again. */
void pair_table_empty(struct pair_table *table);
/* Adds the key, or replaces its id. Returns `id`. */
uint32_t pair_table_add(struct pair_table *table, uint64_t key, uint32_t id);

/* It also serves a GHashTable whose keys are numbers or addresses. */
static inline guint pair_hash(gconstpointer key)
{
	uint64_t bits = GPOINTER_TO_SIZE(key);

	return (guint)((bits ^ bits >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Folds one more word into a key that stands for several. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

static inline uint64_t pair_key(uint32_t first, uint32_t second)
{
	return (uint64_t)first << 32 | second;
}

static inline void pair_table_prefetch(const struct pair_table *table, uint64_t key)
{
	__builtin_prefetch(&table->slots[pair_hash(GSIZE_TO_POINTER(key)) & table->mask]);
}

/* The key's slot, or the empty one where it belongs. */
static inline struct pair_slot *pair_table_slot(const struct pair_table *table, uint64_t key)
{
	size_t at = pair_hash(GSIZE_TO_POINTER(key)) & table->mask;

	while (table->slots[at].stored && table->slots[at].key != key)
		at = (at + 1) & table->mask;
	return &table->slots[at];
}

static inline bool pair_table_find(const struct pair_table *table, uint64_t key, uint32_t *ret)
{
	*ret = pair_table_slot(table, key)->stored - 1;
	return *ret != UINT32_MAX;
}
