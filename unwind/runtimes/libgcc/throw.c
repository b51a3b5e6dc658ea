/*
 * libgcc's unwinder, at the end of a C++ throw on x86-64. _Unwind_RaiseException overwrites its own
 * saved registers with the handler's, so that its epilogue restores those. It then leaves through
 * __builtin_eh_return, which no CFI describes:
 *
 *	mov %rcx, %rsp		the handler's stack, with the landing pad on top
 *	pop %rcx
 *	jmp *%rcx
 */
#include "unwind/arch/x86/x86.h"
#include "unwind/walk/runtime.h"

/* Where the pop and the jump are in `x86_eh_return`. */
#define POP_OFFSET 3
#define JUMP_OFFSET 4

static bool is_in_eh_return(const struct site_query *query, size_t offset)
{
	uint8_t code[sizeof(x86_eh_return)];

	return space_read_code(query->space, query->mapping, query->pc - offset, code,
			       sizeof(code)) == sizeof(code) &&
	       memcmp(code, x86_eh_return, sizeof(code)) == 0;
}

/* Once the stack pointer is the handler's, the next frame is the handler, at its landing pad. */
static const struct rule *landing_rule(const struct site_query *query, bool has_popped)
{
	struct rule rule;

	rule_init(&rule, SOURCE_ANALYSIS);
	/* A landing pad follows no call, so it is looked up as an interrupted instruction is. */
	rule.flags = RULE_SIGNAL_FRAME;
	rule.cfa =
		(struct place){ .kind = PLACE_REGISTER, .base = RSP, .offset = has_popped ? 0 : 8 };
	rule.return_address = has_popped ? (struct place){ .kind = PLACE_REGISTER, .base = RCX }
					 : (struct place){ .kind = PLACE_AT_CFA, .offset = -8 };
	return rule_set_intern(&query->finder->rules, &rule);
}

/*
 * The saved return address may have been replaced by the landing pad's already. The unwinder's own
 * _Unwind_Context is among its locals, and has the CFA and the true return address in adjacent
 * words. So the step is accepted only if its result matches such a pair.
 */
static bool leave_throw(struct attempt *attempt)
{
	const struct rule *rule = attempt->callee->site.rule;
	uint64_t word = attempt->arch->word_size, slot = attempt->callee->registers[RSP];

	if ((rule->cfa.base != RSP && rule->cfa.base != RBP) || !attempt_rule(attempt, rule))
		return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	attempt->caller.fp_is_suspect = true;
	for (uint64_t value, before = 0;
	     slot < attempt->cfa - word && attempt_read_word(attempt, slot, &value);
	     slot += word, before = value) {
		if (value == attempt->caller.pc && before == attempt->cfa)
			return true;
	}
	return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
}

static void examine(const struct site_query *query, struct site *site)
{
	const struct rule *rule = site->rule;
	uint8_t code[LONGEST_THROW_ENDING];
	size_t size;

	if (!query->mapping->image ||
	    (rule && rule_is_from_tables(rule) && !(rule->flags & RULE_EH_RETURN)))
		return;
	size = space_read_code(query->space, query->mapping, query->pc, code, LONGEST_THROW_ENDING);
	for (size_t offset = POP_OFFSET; !query->is_return_address && offset <= JUMP_OFFSET;
	     offset++) {
		if (size && code[0] == x86_eh_return[offset] && is_in_eh_return(query, offset)) {
			site->rule = landing_rule(query, offset == JUMP_OFFSET);
			return;
		}
	}
	if (rule && rule->source != SOURCE_FRAME_POINTER && x86_leads_to_eh_return(code, size))
		site->leave = leave_throw;
}

const struct runtime runtime_libgcc = { &arch_x86_64, .examine = examine };
