#include "unwind/direct/target.h"

/* Enough for any call, and for all but the last instruction of a signal trampoline. */
#define BEFORE 8

struct nearby_code {
	uint8_t bytes[BEFORE + CODE_PEEK];
	size_t before;
	size_t after;
};

static void read_nearby(struct direct_target *target, uint64_t pc, struct nearby_code *code)
{
	/* The code may begin just before the pc. */
	code->before = BEFORE;
	while (code->before &&
	       target->read_code(target, pc - code->before, code->bytes + BEFORE - code->before,
				 code->before) != code->before)
		code->before /= 2;
	code->after = target->read_code(target, pc, code->bytes + BEFORE, CODE_PEEK);
}

static bool follows_call(const struct unspool_arch *arch, const struct nearby_code *code,
			 uint64_t pc)
{
	struct instruction_info call;

	return arch->ends_in_call(code->bytes + BEFORE - code->before, code->before, pc, &call);
}

bool direct_follows_call(struct direct_target *target, uint64_t pc)
{
	struct nearby_code code;

	read_nearby(target, pc, &code);
	return follows_call(target->arch, &code, pc);
}

/* An interrupted instruction may be partway through the trampoline. */
static bool is_in_trampoline(const struct unspool_arch *arch, const struct nearby_code *code,
			     bool is_return_address, struct rule *ret)
{
	for (size_t back = 0; back <= (is_return_address ? 0 : code->before); back++) {
		if (arch->signal_trampoline(code->bytes + BEFORE - back, back + code->after, ret) >
		    back)
			return true;
	}
	return false;
}

/*
 * For a return address that follows no call. The kernel and fiber libraries put the start of a
 * function there.
 */
static enum brief_kind kind_without_call(struct direct_target *target, uint64_t pc,
					 struct rule *ret)
{
	uint64_t start;

	if (!target->find_rule(target, pc, ret, &start))
		return BRIEF_IMPOSSIBLE;
	if (ret->flags & RULE_SIGNAL_FRAME)
		return BRIEF_TRAMPOLINE;
	return rule_is_root(ret) || start == pc ? BRIEF_FIBER_END : BRIEF_IMPOSSIBLE;
}

bool direct_rule_from_code(struct direct_target *target, uint64_t pc, bool is_return_address,
			   struct rule *ret)
{
	struct epilogue_query query = { target->read_code, target, pc, is_return_address };

	return target->arch->rule_from_epilogue && target->arch->rule_from_epilogue(&query, ret);
}

/* `ret` has a rule for BRIEF_TRAMPOLINE, and for BRIEF_COMPLEX, which stands for any other. */
static enum brief_kind examine(struct direct_target *target, uint64_t pc, bool is_return_address,
			       struct rule *ret)
{
	const struct unspool_arch *arch = target->arch;
	struct nearby_code code;
	uint64_t start;

	target->misses++;
	read_nearby(target, pc, &code);
	if (is_in_trampoline(arch, &code, is_return_address, ret))
		return BRIEF_TRAMPOLINE;
	if (is_return_address && code.before + code.after && !follows_call(arch, &code, pc))
		return kind_without_call(target, pc, ret);
	if (target->find_rule(target, pc - is_return_address, ret, &start))
		return ret->flags & RULE_OTHER_STACK ? BRIEF_NO_RULE : BRIEF_COMPLEX;
	if (!code.before && !code.after)
		return BRIEF_UNREADABLE;
	return direct_rule_from_code(target, pc, is_return_address, ret) ? BRIEF_COMPLEX
									 : BRIEF_NO_RULE;
}

bool direct_rule(struct direct_target *target, uint64_t pc, bool is_return_address,
		 struct rule *ret)
{
	enum brief_kind kind = examine(target, pc, is_return_address, ret);

	return kind == BRIEF_COMPLEX || kind == BRIEF_TRAMPOLINE;
}

union brief direct_brief(struct direct_target *target, uint64_t pc, bool is_return_address,
			 struct rule *scratch)
{
	uint64_t salt = target->cache ? target->salt(target, pc - is_return_address) : 0;
	uint64_t key = brief_key(salt, pc, is_return_address);
	union brief brief;

	if (salt && brief_cache_find(target->cache, pc, key, &brief))
		return brief;
	brief = (union brief){ .kind = examine(target, pc, is_return_address, scratch) };
	if (brief.kind == BRIEF_COMPLEX)
		brief = brief_of_rule(scratch, target->arch);
	/* Code may be mapped later where there is none now. */
	if (salt && brief.kind != BRIEF_UNREADABLE)
		brief_cache_add(target->cache, pc, key, is_return_address, &brief);
	return brief;
}
