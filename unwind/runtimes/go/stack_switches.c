/*
 * The functions of Go's runtime that move between a goroutine's stack and its thread's system
 * stack. The runtime describes a goroutine by a `g` and a thread by an `m`. The system stack has a
 * `g` too. Where the other stack is not at hand, the first function on the system stack counts as
 * the root.
 */
#include "unwind/arch/x86/x86.h"
#include "unwind/walk/runtime.h"

/* g.m, g.sched.sp, g.sched.pc and m.g0. The runtime's assembly has kept these in every version. */
#define G_THREAD 48
#define G_SAVED_SP 56
#define G_SAVED_PC 64
#define THREAD_SYSTEM_G 0
/* m.curg lies between these, by version. */
#define THREAD_FIRST_CANDIDATE 144
#define THREAD_LAST_CANDIDATE 224

/* Through the current `g`, which is in r14. Other architectures' switches are not followed. */
static bool find_thread(struct attempt *attempt, uint64_t *ret)
{
	bool is_known = attempt->callee->known & REGISTER_BIT(R14);

	if (attempt->arch != &arch_x86_64)
		return false;
	attempt->cursor->missed_register |= !is_known;
	return is_known &&
	       attempt_read_word(attempt, attempt->callee->registers[R14] + G_THREAD, ret);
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

static bool leave_system_stack(struct attempt *attempt)
{
	uint64_t sp = attempt->callee->first_stack_sp, goroutine;

	if ((!sp && (!find_goroutine(attempt, &goroutine) ||
		     !attempt_read_word(attempt, goroutine + G_SAVED_SP, &sp))) ||
	    !attempt_rule_from(attempt, attempt->callee->site.rule, sp))
		return attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	attempt->caller.first_stack_sp = 0;
	return true;
}

/* morestack may have moved the goroutine's stack, and only g.sched has the return address. */
static bool leave_morestack(struct attempt *attempt)
{
	struct frame *caller = &attempt->caller;
	uint8_t sp = attempt->arch->sp;
	uint64_t goroutine, word;

	*caller = *attempt->callee;
	if (!find_goroutine(attempt, &goroutine) ||
	    !attempt_read_word(attempt, goroutine + G_SAVED_SP, &caller->registers[sp]) ||
	    !attempt_read_word(attempt, goroutine + G_SAVED_PC, &caller->pc) ||
	    !attempt_read_word(attempt, caller->registers[sp], &word))
		return attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	caller->is_caller = true;
	caller->known = REGISTER_BIT(sp);
	caller->site = site_find(attempt->cursor->finder, attempt->cursor->snapshot->space,
				 caller->pc, true);
	return caller->site.kind == SITE_ORDINARY || attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
}

/*
 * Go has called C, and C has called Go. The inner Go frames lie right on top of the outer ones on
 * the goroutine's stack, but the C frames on the system stack come between them.
 */
static bool leave_cgo_callback(struct attempt *attempt)
{
	const struct rule *rule = attempt->callee->site.rule;
	uint64_t thread, system, sp;

	/* g0.sched.sp only tells where the innermost callback left the system stack. */
	if (attempt->callee->has_switched_stack)
		return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	if (!find_thread(attempt, &thread) ||
	    !attempt_read_word(attempt, thread + THREAD_SYSTEM_G, &system) ||
	    !attempt_read_word(attempt, system + G_SAVED_SP, &sp) ||
	    !attempt_rule_from(attempt, rule, sp))
		return attempt_fail(attempt, UNSPOOL_STOP_SNAPSHOT_ENDED);
	attempt->caller.has_switched_stack = true;
	attempt->caller.first_stack_sp =
		attempt->callee->registers[attempt->arch->sp] + (uint64_t)rule->cfa.offset;
	return true;
}

/* The vDSO is called on the system stack, while the frame pointer stays on the goroutine's. */
static bool leave_vdso_call(struct attempt *attempt)
{
	const struct rule *rule = attempt->callee->site.rule;
	uint8_t fp = attempt->arch->fp;

	return ((attempt->callee->known & REGISTER_BIT(fp)) && attempt->arch->call_push &&
		attempt_rule_from(attempt, rule,
				  attempt->callee->registers[fp] + 2 * attempt->arch->word_size -
					  (uint64_t)rule->cfa.offset)) ||
	       attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
}

/* The goroutine that entered the scheduler may be running on another thread already. */
static bool end_in_scheduler(struct attempt *attempt)
{
	return attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
}

static const struct {
	const char *name;
	leave_function *leave;
} switches[] = {
	{ "runtime.systemstack", leave_system_stack },
	{ "runtime.asmcgocall", leave_system_stack },
	{ "runtime.morestack", leave_morestack },
	{ "runtime.cgocallback", leave_cgo_callback },
	{ "runtime.nanotime1", leave_vdso_call },
	{ "runtime.walltime", leave_vdso_call },
	{ "time.now", leave_vdso_call },
	{ "runtime.mcall", end_in_scheduler },
	{ "runtime.clone", end_in_scheduler },
	{ "runtime.gogo", end_in_scheduler },
	{ "gogo", end_in_scheduler },
};

static void examine(const struct site_query *query, struct site *site)
{
	const struct mapping *mapping = query->mapping;
	struct unspool_function function = { .size = sizeof(function) };

	if (!site->rule || site->rule->source != SOURCE_GO ||
	    !(site->rule->flags & RULE_OTHER_STACK) ||
	    unspool_image_function(mapping->image,
				   query->pc - query->is_return_address - mapping->bias,
				   &function) ||
	    !function.name)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
		if (strcmp(function.name, switches[i].name) == 0)
			site->leave = switches[i].leave;
	}
}

const struct runtime runtime_go = { .examine = examine };
