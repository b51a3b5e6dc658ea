/*
 * Steps out of the functions of Go's runtime that switch between a goroutine's stack and its
 * thread's system stack. The runtime describes a goroutine by a `g` and a thread by an `m`:
 *
 *	g.m        the thread that the goroutine runs on
 *	g.sched    the sp and pc that were saved when its stack was left
 *	m.g0       the `g` of the thread's system stack
 *	m.curg     the goroutine that the thread is running
 *
 * A thread that runs no goroutine is in the scheduler, and its stack ends on the system stack. If
 * it runs one whose records or stack were not captured, the snapshot has ended.
 */
#include "unwind/sources/go/table.h"
#include "unwind/walk/guess.h"
#include "unwind/walk/runtime.h"

/* Offsets with 8-byte words, which have been the same in every version of Go. */
#define G_M 48
#define G_SCHED_SP 56
#define G_SCHED_PC 64
#define M_G0 0
/* g.sched.lr is this word, or until Go 1.25 the next. */
#define G_SCHED_LINK 88
/* The offset of m.curg varies with the version, within these bounds. */
#define M_CURG_LOWEST 144
#define M_CURG_HIGHEST 224

/* Through the current `g`. The switches of 32-bit architectures are not followed. */
static bool find_m(struct attempt *attempt, uint64_t *ret)
{
	uint8_t g = go_register(attempt->arch);
	bool is_known;

	if (g == NO_REGISTER)
		return false;
	is_known = attempt->callee->known & REGISTER_BIT(g);
	attempt->cursor->missed_register |= !is_known;
	return is_known && attempt_read_word(attempt, attempt->callee->registers[g] + G_M, ret);
}

/* For a step that needed the runtime's records or the other stack, and could not read them. */
static bool fail_to_cross(struct attempt *attempt)
{
	if (attempt->unreadable)
		return attempt_fail(attempt, UNSPOOL_STOP_SNAPSHOT_ENDED);
	return false;
}

static bool belongs_to_m(struct attempt *attempt, uint64_t g, uint64_t m)
{
	uint64_t found;

	return attempt_read_word(attempt, g + G_M, &found) && found == m;
}

/*
 * Takes m.curg to be the first candidate word that points at a `g` whose g.m is this `m`. Gives 0
 * if the thread runs no goroutine. False if its `m` cannot be read.
 */
static bool find_curg(struct attempt *attempt, uint64_t *ret)
{
	uint64_t m;

	if (!find_m(attempt, &m))
		return false;
	for (uint64_t at = M_CURG_LOWEST; at <= M_CURG_HIGHEST; at += 8) {
		if (!attempt_read_word(attempt, m + at, ret))
			return false;
		if (belongs_to_m(attempt, *ret, m))
			return true;
	}
	*ret = attempt->unreadable = 0;
	return true;
}

/* For a function that did not switch after all: analysis knows where it has put its stack pointer.
 */
static bool leave_on_same_stack(struct attempt *attempt)
{
	const struct rule *rule = cursor_analysed_rule(attempt->cursor);

	return rule ? attempt_rule(attempt, rule) : attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
}

/*
 * systemstack and asmcgocall have their frame on the goroutine's stack, at curg.sched.sp. If the
 * walk has passed a cgo callback, leave_cgo_callback has found the place instead.
 */
static bool leave_system_stack(struct attempt *attempt)
{
	uint64_t sp = attempt->callee->goroutine_sp, goroutine;

	if (!sp) {
		if (!find_curg(attempt, &goroutine))
			return fail_to_cross(attempt);
		if (!goroutine)
			return leave_on_same_stack(attempt);
		if (!attempt_read_word(attempt, goroutine + G_SCHED_SP, &sp))
			return fail_to_cross(attempt);
	}
	if (!attempt_rule_from(attempt, attempt->callee->site.rule, sp))
		return fail_to_cross(attempt);
	attempt->caller.goroutine_sp = 0;
	return true;
}

/*
 * With a link register, the function that called morestack has no frame yet, and g.sched has its
 * return address. So it counts as interrupted at that call.
 */
static bool restore_link(struct attempt *attempt, uint64_t goroutine)
{
	struct frame *caller = &attempt->caller;
	uint64_t slot = goroutine + G_SCHED_LINK;

	if (site_in_slot(attempt, slot).kind == SITE_UNMAPPED)
		slot += 8;
	if (!attempt_read_word(attempt, slot, &caller->registers[attempt->arch->link]))
		return fail_to_cross(attempt);
	caller->known |= REGISTER_BIT(attempt->arch->link);
	caller->pc -= 4;
	caller->is_caller = false;
	caller->site = site_find(attempt->cursor->finder, attempt->cursor->snapshot->space,
				 caller->pc, false);
	return true;
}

/* morestack may have moved the goroutine's stack, and only g.sched has the return address. */
static bool leave_morestack(struct attempt *attempt)
{
	struct frame *caller = &attempt->caller;
	uint8_t sp = attempt->arch->sp;
	uint64_t goroutine, word;

	*caller = *attempt->callee;
	if (!find_curg(attempt, &goroutine))
		return fail_to_cross(attempt);
	/* The goroutine was preempted, and the thread has gone on into the scheduler. */
	if (!goroutine)
		return attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	if (!attempt_read_word(attempt, goroutine + G_SCHED_SP, &caller->registers[sp]) ||
	    !attempt_read_word(attempt, goroutine + G_SCHED_PC, &caller->pc) ||
	    !attempt_read_word(attempt, caller->registers[sp], &word))
		return fail_to_cross(attempt);
	caller->is_caller = true;
	caller->known = REGISTER_BIT(sp);
	caller->site = site_find(attempt->cursor->finder, attempt->cursor->snapshot->space,
				 caller->pc, true);
	if (caller->site.kind != SITE_ORDINARY)
		return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	return attempt->arch->call_push || restore_link(attempt, goroutine);
}

/*
 * Go has called C, and C has called Go. On the goroutine's stack the two sets of Go frames are
 * adjacent, but in the call chain the C frames come between them:
 *
 *	goroutine's stack         system stack
 *	outer Go frames
 *	asmcgocall          ->    C frames
 *	cgocallback         <-    cgocallback, at g0.sched.sp
 *	inner Go frames
 *
 * So the walk moves to the system stack, and remembers where to come back to for asmcgocall.
 */
static bool leave_cgo_callback(struct attempt *attempt)
{
	const struct rule *rule = attempt->callee->site.rule;
	uint64_t m, g0, sp;

	/* g0.sched.sp only tells where the innermost callback left the system stack. */
	if (attempt->callee->has_switched_stack)
		return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	if (!find_m(attempt, &m) || !attempt_read_word(attempt, m + M_G0, &g0) ||
	    !attempt_read_word(attempt, g0 + G_SCHED_SP, &sp) ||
	    !attempt_rule_from(attempt, rule, sp))
		return attempt_fail(attempt, UNSPOOL_STOP_SNAPSHOT_ENDED);
	attempt->caller.has_switched_stack = true;
	attempt->caller.goroutine_sp =
		attempt->callee->registers[attempt->arch->sp] + (uint64_t)rule->cfa.offset;
	return true;
}

/*
 * These call the vDSO on the system stack, but their frame pointer still points into the
 * goroutine's stack, and so gives the stack pointer from before the switch.
 */
static bool leave_vdso_call(struct attempt *attempt)
{
	const struct rule *rule = attempt->callee->site.rule;
	uint8_t fp = attempt->arch->fp;
	/* The frame record ends at the CFA on x86-64, and straddles the stack pointer on AArch64.
	 */
	int64_t to_sp = attempt->arch->call_push ? 16 - rule->cfa.offset : 8;

	return ((attempt->callee->known & REGISTER_BIT(fp)) &&
		go_register(attempt->arch) != NO_REGISTER &&
		attempt_rule_from(attempt, rule,
				  attempt->callee->registers[fp] + (uint64_t)to_sp)) ||
	       fail_to_cross(attempt);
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
