/* A hash map from 64-bit keys to pointers other than NULL. A zeroed map is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

struct map_entry {
	uint64_t key;
	void *value;
};

struct map {
	struct map_entry *entries;
	size_t capacity;
	size_t count;
};

void *map_get(const struct map *map, uint64_t key);
/* The key must be new. False if memory ran out. */
bool map_add(struct map *map, uint64_t key, void *value);
/* Calls free on every value, and leaves the map empty. */
void map_free_all(struct map *map);
/* Empties the map without freeing the values. */
void map_clear(struct map *map);

uint64_t hash_bytes(const void *bytes, size_t size);
