#include "unwind/direct/target.h"

#include "unwind/sources/analysis/spot_check.h"

/* Enough for any call, and for all but the last instruction of a signal trampoline. */
#define BEFORE 8
#define LOOK_AHEAD 96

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

	return arch->ends_in_call(code->bytes + BEFORE - code->before, code->before, pc, &call) &&
	       !(arch->traps_speculation &&
		 arch->traps_speculation(code->bytes + BEFORE, code->after));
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

static bool begins_with_push(const struct unspool_arch *arch, const struct nearby_code *code)
{
	struct instruction_info info;

	for (size_t at = 0, count = 0;
	     count < 2 && arch->scan(code->bytes + BEFORE + at, code->after - at, 0, &info);
	     at += info.length, count++) {
		if (info.stack_growth)
			return true;
	}
	return false;
}

/*
 * For a return address that follows no call. The kernel and fiber libraries put the start of a
 * function there. One that ends a fiber has no frame, and never returns.
 */
static enum brief_kind kind_without_call(struct direct_target *target,
					 const struct nearby_code *code, uint64_t pc,
					 struct rule *ret)
{
	uint64_t start;

	if (!target->find_rule(target, pc, ret, &start))
		return BRIEF_IMPOSSIBLE;
	if (ret->flags & RULE_SIGNAL_FRAME)
		return BRIEF_TRAMPOLINE;
	return rule_is_root(ret) || (start == pc && !begins_with_push(target->arch, code) &&
				     !direct_rule_from_code(target, pc, false, ret))
		       ? BRIEF_FIBER_END
		       : BRIEF_IMPOSSIBLE;
}

bool direct_rule_from_code(struct direct_target *target, uint64_t pc, bool is_return_address,
			   struct rule *ret)
{
	struct epilogue_query query = { target->read_code, target, pc, is_return_address };

	return target->arch->rule_from_epilogue && target->arch->rule_from_epilogue(&query, ret);
}

static __attribute__((noinline)) bool is_ending_throw(struct direct_target *target, uint64_t pc)
{
	uint8_t code[LONGEST_THROW_ENDING];

	return target->arch->ends_throw &&
	       target->arch->ends_throw(code, target->read_code(target, pc, code, sizeof(code)));
}

enum verdict { VERDICT_NONE, VERDICT_MISALIGNED, VERDICT_CONTRADICTED, VERDICT_THUNK };

/* Runs straight on to a call or a return that is near, and compares the stack there with the rule.
 */
static __attribute__((noinline)) enum verdict check_at_return(struct direct_target *target,
							      uint64_t pc, const struct rule *rule)
{
	const struct unspool_arch *arch = target->arch;
	uint8_t code[CODE_PEEK + LOOK_AHEAD] = { 0 };
	size_t size = CODE_PEEK, at = CODE_PEEK;
	int64_t offset = rule->cfa.offset;
	bool is_from_sp = rule->cfa.kind == PLACE_REGISTER && rule->cfa.base == arch->sp &&
			  !rule_find(rule, arch->sp);
	struct instruction_info info;

	do {
		/* A little at a time, as each word may cost a system call. */
		if (size - at < MAX_INSTRUCTION_LENGTH)
			size += target->read_code(target, pc + size - CODE_PEEK, code + size,
						  MIN(sizeof(code) - size, 2 * (size_t)CODE_PEEK));
		if (!arch->scan(code + at, size - at, 0, &info) || info.loads_stack_pointer)
			return VERDICT_NONE;
		at += info.length;
		offset += info.stack_growth;
	} while (falls_through(&info));
	if (is_call(&info) && is_from_sp && offset % arch->stack_alignment)
		return VERDICT_MISALIGNED;
	if (info.flow != FLOW_RETURN)
		return VERDICT_NONE;
	if (info.is_thunk)
		return is_from_sp && offset != arch->call_push ? VERDICT_CONTRADICTED
							       : VERDICT_NONE;
	target->read_code(target, pc - CODE_PEEK, code, CODE_PEEK);
	if (arch->ends_in_thunk && arch->ends_in_thunk(code + at - CODE_PEEK, CODE_PEEK))
		return VERDICT_THUNK;
	return is_from_sp && offset != arch->call_push ? VERDICT_CONTRADICTED : VERDICT_NONE;
}

/* Tables are wrong in thunks, where a context or a throw is resumed, and in some assembly. */
static enum brief_kind check_rule(struct direct_target *target, uint64_t pc, bool is_return_address,
				  struct rule *rule)
{
	enum verdict verdict = VERDICT_NONE;

	if (rule->flags & RULE_OTHER_STACK)
		return BRIEF_NO_RULE;
	if ((rule->flags & RULE_EH_RETURN) && is_ending_throw(target, pc))
		return BRIEF_IN_TRANSIT;
	if (!is_return_address && rule_is_from_cfi(rule) && !rule_is_root(rule))
		verdict = check_at_return(target, pc, rule);
	else if (is_return_address && rule_is_from_cfi(rule) &&
		 !is_sound_at_call(rule, target->arch))
		verdict = VERDICT_MISALIGNED;
	if (verdict == VERDICT_NONE || (verdict != VERDICT_THUNK &&
					direct_rule_from_code(target, pc, is_return_address, rule)))
		return BRIEF_COMPLEX;
	/* Compilers do call their own leaf functions with a misaligned stack. */
	return verdict == VERDICT_MISALIGNED ? BRIEF_COMPLEX : BRIEF_IN_TRANSIT;
}

/* `ret` has a rule for BRIEF_TRAMPOLINE, and for BRIEF_COMPLEX, which stands for any other. */
static enum brief_kind examine(struct direct_target *target, uint64_t pc, bool is_return_address,
			       struct rule *ret)
{
	const struct unspool_arch *arch = target->arch;
	struct instruction_info next;
	struct nearby_code code;
	uint64_t start;

	target->misses++;
	read_nearby(target, pc, &code);
	if (is_in_trampoline(arch, &code, is_return_address, ret))
		return BRIEF_TRAMPOLINE;
	if (is_return_address && code.before + code.after && !follows_call(arch, &code, pc))
		return kind_without_call(target, &code, pc, ret);
	if (target->find_rule(target, pc - is_return_address, ret, &start))
		return check_rule(target, pc, is_return_address, ret);
	if (!code.before && !code.after)
		return BRIEF_UNREADABLE;
	if (direct_rule_from_code(target, pc, is_return_address, ret))
		return BRIEF_COMPLEX;
	/* A switch of context ends in such a jump, with the next context's frame pointer. */
	return !is_return_address && arch->scan(code.bytes + BEFORE, code.after, pc, &next) &&
			       next.flow == FLOW_JUMP_INDIRECT
		       ? BRIEF_IN_TRANSIT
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
