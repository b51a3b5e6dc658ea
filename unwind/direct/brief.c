#include "unwind/direct/brief.h"

static uint64_t slotted_registers(const struct unspool_arch *arch)
{
	return arch->callee_saved & ~REGISTER_BIT(arch->fp);
}

/* The slot must lie inside the frame, so that a check of the frame's bounds covers it. */
static bool is_in_frame(const struct place *place, const struct rule *rule,
			const struct unspool_arch *arch)
{
	return place->kind == PLACE_AT_CFA && place->offset <= -arch->word_size &&
	       place->offset >= -rule->cfa.offset && place->offset >= INT16_MIN;
}

static bool fill_slots(const struct rule *rule, const struct unspool_arch *arch, union brief *brief)
{
	uint64_t left = slotted_registers(arch);

	for (size_t i = 0; i < rule->saved_count; i++) {
		if (rule->saved[i].number < MAX_REGISTERS &&
		    !(arch->callee_saved & REGISTER_BIT(rule->saved[i].number)))
			return false;
	}
	for (size_t i = 0; i < BRIEF_SLOTS && left; i++, left &= left - 1) {
		const struct place *place = rule_find(rule, (uint8_t)__builtin_ctzll(left));

		if (!place)
			continue;
		if (place->kind != PLACE_AT_CFA || place->offset >= 0 ||
		    place->offset % arch->word_size || place->offset / arch->word_size < -UINT8_MAX)
			return false;
		brief->slots[i] = (uint8_t)(-place->offset / arch->word_size);
	}
	return true;
}

union brief brief_of_rule(const struct rule *rule, const struct unspool_arch *arch)
{
	const struct place *cfa = &rule->cfa, *fp = rule_find(rule, arch->fp);
	union brief brief = { .cfa_offset = (uint32_t)cfa->offset,
			      .fp_offset = (int16_t)(fp ? fp->offset : 0),
			      .from_fp = cfa->base == arch->fp,
			      .return_offset = (int16_t)rule->return_address.offset };

	if (rule_is_root(rule))
		return (union brief){ .kind = BRIEF_ROOT };
	if (rule->flags || !rule_is_from_tables(rule) || cfa->kind != PLACE_REGISTER ||
	    (cfa->base != arch->sp && cfa->base != arch->fp) || cfa->offset < 0 ||
	    cfa->offset > INT32_MAX || !is_in_frame(&rule->return_address, rule, arch) ||
	    (arch->call_push && brief.return_offset != -arch->call_push) ||
	    (fp && !is_in_frame(fp, rule, arch)) || !fill_slots(rule, arch, &brief))
		return (union brief){ .kind = BRIEF_COMPLEX };
	return brief;
}

static struct place at_cfa(int64_t offset)
{
	return (struct place){ .kind = PLACE_AT_CFA, .offset = offset };
}

void brief_expand(const union brief *brief, const struct unspool_arch *arch, struct rule *ret)
{
	uint64_t left = slotted_registers(arch);

	rule_init(ret, SOURCE_EH_FRAME);
	ret->cfa = (struct place){ .kind = PLACE_REGISTER,
				   .base = brief->from_fp ? arch->fp : arch->sp,
				   .offset = brief->cfa_offset };
	ret->return_address = at_cfa(brief->return_offset);
	if (brief->fp_offset)
		rule_save(ret, arch->fp, at_cfa(brief->fp_offset));
	for (size_t i = 0; i < BRIEF_SLOTS && left; i++, left &= left - 1) {
		if (brief->slots[i])
			rule_save(ret, (uint8_t)__builtin_ctzll(left),
				  at_cfa(-(int64_t)brief->slots[i] * arch->word_size));
	}
	rule_lose(ret, left);
}

static void write_half(struct brief_half *half, uint64_t key, uint64_t word)
{
	atomic_store_explicit(&half->word, word, memory_order_relaxed);
	atomic_store_explicit(&half->check, key ^ word, memory_order_relaxed);
}

void brief_cache_add(struct brief_cache *cache, uint64_t pc, uint64_t key, bool is_return_address,
		     const union brief *brief)
{
	struct brief_entry *bucket = brief_bucket(cache, pc);

	for (int half = 0; half < 2; half++) {
		uint64_t older, older_key = brief_half_read(&bucket[0].halves[half], &older);

		/* Interrupted instructions seldom repeat, so they never take the first place. */
		if (is_return_address)
			write_half(&bucket[1].halves[half], older_key, older);
		write_half(&bucket[!is_return_address].halves[half], key, brief->words[half]);
	}
}
