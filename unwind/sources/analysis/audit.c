#include "unwind/sources/analysis/audit.h"

#include "unwind/sources/analysis/analysis.h"
#include "unwind/sources/analysis/bounds.h"
#include "unwind/sources/cfi/program.h"

#define LARGEST_AUDITED_FUNCTION (1 << 20)

struct findings {
	bool is_contradicted;
	/*
	 * Stretches that run on a newly loaded stack pointer, as the end of swapcontext does, while
	 * the table still describes the old stack.
	 */
	VECTOR(struct span) switches;
};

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

static bool hides_switch(const struct unspool_arch *arch, const struct instruction_info *info,
			 const struct rule *before, const struct rule *after)
{
	return info->loads_stack_pointer && before == after && counts_from(after, arch->sp) &&
	       !rule_find(after, arch->sp);
}

/* False if memory ran out. */
static bool scan_function(const struct unspool_arch *arch, const struct profile *table,
			  const uint8_t *code, struct findings *ret)
{
	uint64_t row_end, switched_at = 0;
	const struct rule *rule = profile_rule(table, table->start, &row_end);
	struct instruction_info info;

	for (uint64_t at = table->start;
	     at < table->end &&
	     arch->scan(code + (at - table->start), table->end - at, at, &info);) {
		const struct rule *before = rule;

		at += info.length;
		if (at >= row_end)
			rule = at < table->end ? profile_rule(table, at, &row_end) : NULL;
		/* The end of a throw is known to have no true CFI. */
		if (before && (before->flags & RULE_EH_RETURN))
			return true;
		ret->is_contradicted |= contradicts(arch, &info, before, rule);
		if (switched_at && (!falls_through(&info) || rule != before)) {
			if (!vector_push(&ret->switches, (struct span){ switched_at, at }))
				return false;
			switched_at = 0;
		} else if (!switched_at && hides_switch(arch, &info, before, rule)) {
			switched_at = at;
		}
	}
	return true;
}

/* Analysis has the first word. Where it has no rule, the table is the best that there is. */
static struct profile *correct(const struct profile *table, const struct profile *analysed,
			       const struct findings *findings)
{
	struct profile_builder builder = { 0 };
	size_t next = 0;

	for (uint64_t at = table->start, end, analysed_end; at < table->end; at = end) {
		const struct rule *rule = profile_rule(table, at, &end);

		if (next < findings->switches.count) {
			struct span lost = findings->switches.items[next];

			rule = at >= lost.start ? NULL : rule;
			end = MIN(end, at >= lost.start ? lost.end : lost.start);
		}
		if (analysed && at < analysed->start) {
			end = MIN(end, analysed->start);
		} else if (analysed && at < analysed->end) {
			rule = profile_rule(analysed, at, &analysed_end) ?: rule;
			end = MIN(end, analysed_end);
		}
		next += next < findings->switches.count &&
			end >= findings->switches.items[next].end;
		profile_add_row(&builder, at, rule);
	}
	return profile_finish(&builder, table->start, table->end);
}

bool audit_cfi(struct analyser *analyser, const struct fde *fde, uint64_t address,
	       struct rule_set *rules, struct span *span, struct profile **ret)
{
	const struct object *object = fde->program.table->object;
	size_t size = fde->end - fde->start;
	struct profile *table, *analysed = NULL;
	struct findings findings = { 0 };
	uint8_t *code;
	bool has_memory;

	if (fde->is_signal_frame || size > LARGEST_AUDITED_FUNCTION || !object->arch->decode)
		return true;
	table = cfi_build_profile(fde, rules);
	code = malloc(size);
	has_memory = table && code;
	if (has_memory && object_copy(object, fde->start, code, size) == size)
		has_memory = scan_function(object->arch, table, code, &findings);
	if (has_memory && findings.is_contradicted) {
		narrow_span_to_range(analyser, address, span);
		has_memory = analyse_function(analyser, address, rules, &analysed);
	}
	if (has_memory && (findings.is_contradicted || findings.switches.count))
		has_memory = (*ret = correct(table, analysed, &findings));
	free(findings.switches.items);
	free(analysed);
	free(code);
	free(table);
	return has_memory;
}
