#include "profiler/pipeline/language_locations.h"

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

void language_locations_init(struct language_locations *locations, struct profile *profile)
{
	*locations = (struct language_locations){ profile, pair_table_new(), pair_table_new() };
}

void language_locations_clear(struct language_locations *locations)
{
	pair_table_free(locations->ids);
	pair_table_free(locations->binaries);
}

/* A language's functions are in no binary, so one such as "[python]" stands in. */
static uint32_t language_binary(struct language_locations *locations, const char *language)
{
	g_autofree char *path = g_strdup_printf("[%s]", language);
	uint32_t id;

	if (pair_table_find(locations->binaries, (uintptr_t)language, &id))
		return id;
	id = profile_add_binary(locations->profile,
				&(struct profile_binary){ .path = path, .runtime = language });
	return pair_table_add(locations->binaries, (uintptr_t)language, id);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * HASH_MULTIPLIER;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	size_t size = strlen(text) + 1;

	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		if (size - at >= sizeof(word))
			memcpy(&word, text + at, sizeof(word));
		else
			memcpy(&word, text + at, size - at);
		hash = mix(hash, word);
	}
	return hash;
}

uint32_t language_location(struct language_locations *locations, const char *language,
			   const struct profile_line *lines, size_t count)
{
	uint64_t key = mix(0, (uintptr_t)language);
	uint32_t id;

	for (size_t i = 0; i < count; i++)
		key = hash_text(hash_text(mix(key, lines[i].number), lines[i].function),
				lines[i].file);
	if (pair_table_find(locations->ids, key, &id))
		return id;
	id = profile_add_location(locations->profile, LOCATION_LANGUAGE,
				  language_binary(locations, language), 0);
	profile_name_location(locations->profile, id, lines, count);
	return pair_table_add(locations->ids, key, id);
}

uint32_t language_remark(struct language_locations *locations, enum chain_fault fault)
{
	g_autofree char *text = g_strdup_printf("[incomplete: %s]", chain_fault_text(fault));

	return profile_remark(locations->profile, text);
}
