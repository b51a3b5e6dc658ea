#include "unwind/base/map.h"

#include <stdlib.h>
#include <string.h>

#include "unwind/base/vector.h"

static struct map_entry *find_entry(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1;
	size_t index = (size_t)(key * HASH_MULTIPLIER >> 32) & mask;

	while (map->entries[index].value && map->entries[index].key != key)
		index = (index + 1) & mask;
	return &map->entries[index];
}

void *map_get(const struct map *map, uint64_t key)
{
	return map->count ? find_entry(map, key)->value : NULL;
}

static bool grow(struct map *map)
{
	struct map grown = { .capacity = MAX(map->capacity * 2, 64), .count = map->count };

	grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
	if (!grown.entries)
		return false;
	for (size_t i = 0; i < map->capacity; i++) {
		if (map->entries[i].value)
			*find_entry(&grown, map->entries[i].key) = map->entries[i];
	}
	free(map->entries);
	*map = grown;
	return true;
}

bool map_add(struct map *map, uint64_t key, void *value)
{
	if (map->count * 2 >= map->capacity && !grow(map))
		return false;
	*find_entry(map, key) = (struct map_entry){ key, value };
	map->count++;
	return true;
}

void map_free_all(struct map *map)
{
	for (size_t i = 0; i < map->capacity; i++)
		free(map->entries[i].value);
	map_clear(map);
}

void map_clear(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
	uint64_t hash = size;

	for (size_t at = 0; at < size; at += 8) {
		uint64_t word = 0;

		if (size - at >= 8)
			memcpy(&word, (const char *)bytes + at, 8);
		else
			memcpy(&word, (const char *)bytes + at, size - at);
		hash = (hash ^ word) * HASH_MULTIPLIER;
		hash ^= hash >> 29;
	}
	return hash;
}
