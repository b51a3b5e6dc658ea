#include "unwind/sources/analysis/audit.h"

#include "unwind/sources/cfi/program.h"

#define LARGEST_AUDITED_FUNCTION (1 << 20)

static bool counts_from(const struct rule *rule, uint8_t base)
{
	return rule && !rule_is_root(rule) && rule->cfa.kind == PLACE_REGISTER &&
	       rule->cfa.base == base;
}

/* `after` is the rule of the next instruction. Either may be NULL. */
static bool contradicts(const struct unspool_arch *arch, const struct instruction_info *info,
			const struct rule *before, const struct rule *after)
{
	if (info->is_thunk)
		return true;
	/* A rule that restores the stack pointer by itself belongs to a switch of context. */
	if (!before || rule_find(before, arch->sp))
		return false;
	if (info->flow == FLOW_RETURN)
		return counts_from(before, arch->fp) ||
		       (counts_from(before, arch->sp) && before->cfa.offset != arch->call_push);
	if (info->pops_frame_pointer && counts_from(after, arch->fp))
		return true;
	return info->stack_growth && counts_from(before, arch->sp) &&
	       counts_from(after, arch->sp) &&
	       after->cfa.offset - before->cfa.offset != info->stack_growth;
}

static bool has_contradiction(const struct unspool_arch *arch, const struct profile *profile,
			      const uint8_t *code)
{
	uint64_t row_end;
	const struct rule *rule = profile_rule(profile, profile->start, &row_end);
	struct instruction_info info;

	for (uint64_t at = profile->start;
	     at < profile->end &&
	     arch->scan(code + (at - profile->start), profile->end - at, at, &info);) {
		const struct rule *before = rule;

		at += info.length;
		if (at >= row_end)
			rule = at < profile->end ? profile_rule(profile, at, &row_end) : NULL;
		/* The end of a throw is known to have no true CFI. */
		if (before && (before->flags & RULE_EH_RETURN))
			return false;
		if (contradicts(arch, &info, before, rule))
			return true;
	}
	return false;
}

bool audit_cfi(const struct fde *fde, struct rule_set *rules, bool *ret)
{
	const struct object *object = fde->program.table->object;
	size_t size = fde->end - fde->start;
	struct profile *profile;
	uint8_t *code;
	bool has_memory;

	*ret = false;
	if (fde->is_signal_frame || size > LARGEST_AUDITED_FUNCTION || !object->arch->decode)
		return true;
	profile = cfi_build_profile(fde, rules);
	code = malloc(size);
	has_memory = profile && code;
	if (has_memory && object_copy(object, fde->start, code, size) == size)
		*ret = has_contradiction(object->arch, profile, code);
	free(code);
	free(profile);
	return has_memory;
}
