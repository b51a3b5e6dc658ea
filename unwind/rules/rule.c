#include "unwind/rules/rule.h"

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

static size_t stored_size(const struct rule *rule)
{
	return offsetof(struct rule, saved) + rule->saved_count * sizeof(struct place);
}

void rule_copy(struct rule *to, const struct rule *from)
{
	memcpy(to, from, stored_size(from));
}

bool rule_has_expression(const struct rule *rule)
{
	bool has =
		rule->cfa.kind >= PLACE_EXPRESSION || rule->return_address.kind >= PLACE_EXPRESSION;

	for (size_t i = 0; i < rule->saved_count; i++)
		has |= rule->saved[i].kind >= PLACE_EXPRESSION;
	return has;
}

const struct rule *rule_set_intern(struct rule_set *set, const struct rule *rule)
{
	size_t size = stored_size(rule);
	uint64_t key = hash_bytes(rule, size);
	void *stored;

	/* Rules with the same hash take consecutive keys. */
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

const char *rule_source_name(const struct rule *rule)
{
	static const char *const names[] = {
		[SOURCE_EH_FRAME] = ".eh_frame",
		[SOURCE_DEBUG_FRAME] = ".debug_frame",
		[SOURCE_SFRAME] = ".sframe",
		[SOURCE_GO] = ".gopclntab",
		[SOURCE_COMPACT_UNWIND] = "__unwind_info",
		[SOURCE_EXIDX] = ".ARM.exidx",
		[SOURCE_ANALYSIS] = "analysis",
		[SOURCE_FRAME_POINTER] = "frame pointer",
	};

	return rule ? names[rule->source] : "none";
}
