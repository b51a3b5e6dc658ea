#include "unwind/profile/rule.h"

#include <stdlib.h>
#include <string.h>

void rule_init(struct rule *rule, enum rule_source source)
{
	memset(rule, 0, offsetof(struct rule, saved));
	rule->source = source;
}

void rule_save(struct rule *rule, uint8_t number, struct place place)
{
	place.number = number;
	rule->saved[rule->saved_count++] = place;
}

void rule_lose(struct rule *rule, uint64_t registers)
{
	for (; registers; registers &= registers - 1)
		rule_save(rule, (uint8_t)__builtin_ctzll(registers),
			  (struct place){ .kind = PLACE_UNDEFINED });
}

const struct place *rule_find(const struct rule *rule, uint8_t number)
{
	for (size_t i = 0; i < rule->saved_count; i++) {
		if (rule->saved[i].number == number)
			return &rule->saved[i];
	}
	return NULL;
}

void rule_init_frame_pointer(struct rule *rule, const struct unspool_arch *arch)
{
	int64_t word = arch->word_size;

	rule_init(rule, SOURCE_FRAME_POINTER);
	rule->cfa = (struct place){ .kind = PLACE_REGISTER, .base = arch->fp, .offset = 2 * word };
	rule->return_address = (struct place){ .kind = PLACE_AT_CFA, .offset = -word };
	rule_save(rule, arch->fp, (struct place){ .kind = PLACE_AT_CFA, .offset = -2 * word });
}

void rule_init_entry(struct rule *rule, const struct unspool_arch *arch)
{
	rule_init(rule, SOURCE_ANALYSIS);
	rule->cfa = (struct place){ .kind = PLACE_REGISTER,
				    .base = arch->sp,
				    .offset = arch->call_push };
	if (arch->call_push)
		rule->return_address =
			(struct place){ .kind = PLACE_AT_CFA, .offset = -arch->call_push };
	else
		rule->return_address = (struct place){ .kind = PLACE_REGISTER, .base = arch->link };
}

static size_t stored_size(const struct rule *rule)
{
	return offsetof(struct rule, saved) + rule->saved_count * sizeof(struct place);
}

const struct rule *rule_set_intern(struct rule_set *set, const struct rule *rule)
{
	size_t size = stored_size(rule);
	uint64_t key = hash_bytes(rule, size);
	void *stored;

	for (; (stored = map_get(&set->by_hash, key)); key++) {
		if (stored_size(stored) == size && memcmp(stored, rule, size) == 0)
			return stored;
	}
	stored = malloc(size);
	if (!stored || !map_add(&set->by_hash, key, stored)) {
		free(stored);
		return NULL;
	}
	return memcpy(stored, rule, size);
}

void rule_set_clear(struct rule_set *set)
{
	map_free_all(&set->by_hash);
}
