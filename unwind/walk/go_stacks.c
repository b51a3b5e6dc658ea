/*
 * A Go thread has a system stack beside its goroutine's, and each is described by a record `g`.
 * Where the other stack is not at hand, the first function on the system stack is a root.
 */
#include "unwind/walk/attempt.h"

/* Offsets that the runtime's assembly has relied on through all versions. */
#define G_THREAD 48
#define G_SAVED_SP 56
#define G_SAVED_PC 64
#define THREAD_SYSTEM_G 0
/* The thread's current goroutine lies between these, by version. */
#define THREAD_FIRST_CANDIDATE 144
#define THREAD_LAST_CANDIDATE 224

static bool find_thread(struct attempt *attempt, uint64_t *ret)
{
	uint8_t number = attempt->arch->goroutine;

	if (number == NO_REGISTER)
		return false;
	attempt->cursor->missed_register |= !(attempt->callee->known & REGISTER_BIT(number));
	return (attempt->callee->known & REGISTER_BIT(number)) &&
	       attempt_read_word(attempt, attempt->callee->registers[number] + G_THREAD, ret);
}

static bool runs_on_thread(struct attempt *attempt, uint64_t g, uint64_t thread)
{
	uint64_t found;

	return attempt_read_word(attempt, g + G_THREAD, &found) && found == thread;
}

static bool find_goroutine(struct attempt *attempt, uint64_t *ret)
{
	uint64_t thread;

	if (!find_thread(attempt, &thread))
		return false;
	for (uint64_t at = THREAD_FIRST_CANDIDATE; at <= THREAD_LAST_CANDIDATE; at += 8) {
		if (attempt_read_word(attempt, thread + at, ret) &&
		    runs_on_thread(attempt, *ret, thread))
			return true;
	}
	return false;
}

static bool leave_system_stack(struct attempt *attempt, const struct rule *rule)
{
	uint64_t sp = attempt->callee->goroutine_sp, goroutine;

	if (!sp && (!find_goroutine(attempt, &goroutine) ||
		    !attempt_read_word(attempt, goroutine + G_SAVED_SP, &sp)))
		return false;
	if (!attempt_rule_from(attempt, rule, sp))
		return false;
	attempt->caller.goroutine_sp = 0;
	return true;
}

/* The stack may have moved, and only the record has the return address. */
static bool leave_more_stack(struct attempt *attempt)
{
	struct frame *caller = &attempt->caller;
	uint8_t sp = attempt->arch->sp;
	uint64_t goroutine, word;

	*caller = *attempt->callee;
	if (!find_goroutine(attempt, &goroutine) ||
	    !attempt_read_word(attempt, goroutine + G_SAVED_SP, &caller->registers[sp]) ||
	    !attempt_read_word(attempt, goroutine + G_SAVED_PC, &caller->pc) ||
	    !attempt_read_word(attempt, caller->registers[sp], &word))
		return false;
	caller->is_caller = true;
	caller->known = REGISTER_BIT(sp);
	caller->site = site_find(attempt->cursor->finder, attempt->cursor->snapshot->space,
				 caller->pc, true);
	return caller->site.kind == SITE_ORDINARY;
}

/* C has called Go, whose frames lie on top of those that called C. */
static bool leave_callback(struct attempt *attempt, const struct rule *rule)
{
	uint64_t thread, system, sp;

	/* Only the innermost callback has its place on the system stack on record. */
	if (attempt->callee->has_left_goroutine)
		return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	if (!find_thread(attempt, &thread) ||
	    !attempt_read_word(attempt, thread + THREAD_SYSTEM_G, &system) ||
	    !attempt_read_word(attempt, system + G_SAVED_SP, &sp) ||
	    !attempt_rule_from(attempt, rule, sp))
		return attempt_fail(attempt, UNSPOOL_STOP_SNAPSHOT_ENDED);
	attempt->caller.has_left_goroutine = true;
	attempt->caller.goroutine_sp =
		attempt->callee->registers[attempt->arch->sp] + (uint64_t)rule->cfa.offset;
	return true;
}

/* The frame pointer stays on the goroutine's stack during a call to the vDSO. */
static bool leave_borrowed_stack(struct attempt *attempt, const struct rule *rule)
{
	uint8_t fp = attempt->arch->fp;

	return (attempt->callee->known & REGISTER_BIT(fp)) && attempt->arch->call_push &&
	       attempt_rule_from(attempt, rule,
				 attempt->callee->registers[fp] + 2 * attempt->arch->word_size -
					 (uint64_t)rule->cfa.offset);
}

bool step_between_go_stacks(struct attempt *attempt, const struct rule *rule)
{
	switch (rule->flags & RULE_GO_SWITCHES) {
	case RULE_GO_SYSTEM_STACK:
		return leave_system_stack(attempt, rule) ||
		       attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	case RULE_GO_MORE_STACK:
		return leave_more_stack(attempt) || attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	case RULE_GO_BORROWED_STACK:
		return leave_borrowed_stack(attempt, rule) ||
		       attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	case RULE_GO_CALLBACK:
		return leave_callback(attempt, rule);
	case RULE_GO_SCHEDULER:
		return attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	default:
		return attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
	}
}
