/* A GHashTable from a pair of 32-bit ids, or any 64-bit key, to an id. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

G_STATIC_ASSERT(sizeof(gpointer) == sizeof(uint64_t));

static inline guint pair_hash(gconstpointer key)
{
	return (guint)(GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static inline GHashTable *pair_table_new(void)
{
	return g_hash_table_new(pair_hash, NULL);
}

static inline uint64_t pair_key(uint32_t first, uint32_t second)
{
	return (uint64_t)first << 32 | second;
}

/* Ids are stored plus one, because a lookup returns NULL for a missing key. */
static inline bool pair_table_find(GHashTable *table, uint64_t key, uint32_t *ret)
{
	guint stored = GPOINTER_TO_UINT(g_hash_table_lookup(table, GSIZE_TO_POINTER(key)));

	*ret = stored - 1;
	return stored != 0;
}

/* Returns `id`. */
static inline uint32_t pair_table_add(GHashTable *table, uint64_t key, uint32_t id)
{
	g_hash_table_insert(table, GSIZE_TO_POINTER(key), GUINT_TO_POINTER(id + 1));
	return id;
}
