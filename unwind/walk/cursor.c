#include "unwind/walk/cursor.h"

#include <string.h>

#include "unwind/image/lookup.h"
#include "unwind/walk/guess.h"
#include "unwind/walk/managed.h"

/* So many bytes above a zero must hold no return address for it to end a fiber. */
#define FIBER_END_CLEARANCE 1024
/* Linux maps nothing below the first, and nothing of a process's above the second. */
#define LOWEST_STACK 0x10000
#define HIGHEST_STACK (UINT64_C(1) << 56)

const struct rule *cursor_analysed_rule(const struct cursor *cursor)
{
	uint64_t address = cursor_frame_address(cursor);
	const struct mapping *mapping = space_find(cursor->snapshot->space, address);

	if (!mapping || !mapping->image)
		return NULL;
	return image_rule(mapping->image, UNSPOOL_METHOD_PROLOGUE, address - mapping->bias,
			  !cursor->finder->options.no_profile_cache);
}

static bool may_analyse(const struct cursor *cursor)
{
	enum unspool_method method = cursor->finder->options.method;

	return method == UNSPOOL_METHOD_AUTO || method == UNSPOOL_METHOD_PROLOGUE;
}

/*
 * For a rule that needs a frame pointer which is unknown or suspect. If analysis knows the frame's
 * depth, then sp + depth = CFA = fp + offset gives it.
 */
static void recover_frame_pointer(struct cursor *cursor, const struct rule *rule)
{
	const struct unspool_arch *arch = cursor->snapshot->space->arch;
	struct frame *frame = &cursor->frame;
	bool is_known = frame->known & REGISTER_BIT(arch->fp);
	const struct rule *analysed;

	if (rule->cfa.kind != PLACE_REGISTER || rule->cfa.base != arch->fp ||
	    !may_analyse(cursor) || (is_known && !frame->fp_is_suspect))
		return;
	cursor->missed_register |= !is_known;
	analysed = rule_is_from_tables(rule) ? cursor_analysed_rule(cursor) : rule;
	if (analysed && analysed->depth) {
		frame->registers[arch->fp] =
			frame->registers[arch->sp] + (uint64_t)(analysed->depth - rule->cfa.offset);
		frame->known |= REGISTER_BIT(arch->fp);
	}
}

/*
 * Many fiber libraries end a stack with a return address of 0. But a wrong rule finds zeros too,
 * and so does a right one in a stack that was overwritten. Real callers would then still lie above
 * the slot.
 */
static bool is_fiber_end(struct attempt *attempt, const struct rule *rule)
{
	/* JIT code, and code with no frame, may have been jumped to with anything on top of the
	 * stack. */
	return attempt->caller.pc == 0 && attempt->caller.is_caller &&
	       !attempt->callee->site.is_generated &&
	       (rule_is_from_tables(rule) || !rule_is_frameless(rule, attempt->arch)) &&
	       lacks_return_address(attempt, attempt->cfa, attempt->cfa + FIBER_END_CLEARANCE);
}

/*
 * Whether the rule led to a stack that the snapshot lacks, and not just to a wild address. Only
 * code that has set its stack pointer to something that analysis cannot follow can have changed
 * stacks.
 */
static bool leads_to_other_stack(const struct attempt *attempt, const struct rule *rule,
				 const struct rule *analysed)
{
	uint64_t address = attempt->unreadable;

	return address >= LOWEST_STACK && address < HIGHEST_STACK &&
	       address % attempt->arch->word_size == 0 && !attempt->callee->site.is_generated &&
	       rule->source != SOURCE_FRAME_POINTER &&
	       (rule->cfa.kind != PLACE_REGISTER || rule->cfa.base != attempt->arch->sp) &&
	       !(analysed && analysed->depth);
}

static bool step_by_rule(struct attempt *attempt, const struct rule *rule)
{
	struct cursor *cursor = attempt->cursor;
	const struct rule *analysed = rule;
	enum unspool_stop stop;

	recover_frame_pointer(cursor, rule);
	if (attempt_rule(attempt, rule) && has_plausible_caller(attempt))
		return true;
	stop = attempt->stop;
	if (stop == UNSPOOL_STOP_WHOLE || stop == UNSPOOL_STOP_SNAPSHOT_ENDED)
		return false;
	if (rule_is_from_tables(rule))
		analysed = may_analyse(cursor) ? cursor_analysed_rule(cursor) : NULL;
	if (leads_to_other_stack(attempt, rule, analysed))
		return attempt_fail(attempt, UNSPOOL_STOP_SNAPSHOT_ENDED);
	/* The CFI of hand-written assembly is often wrong, so try analysis, which must agree on a
	 * zero too. */
	if (analysed && analysed != rule) {
		if (attempt_rule(attempt, analysed))
			return true;
		if (attempt->stop == UNSPOOL_STOP_WHOLE)
			return false;
	}
	return attempt_fail(attempt, is_fiber_end(attempt, rule) ? UNSPOOL_STOP_WHOLE : stop);
}

static bool step_by_accessor(struct attempt *attempt)
{
	struct cursor *cursor = attempt->cursor;
	const struct unspool_space *space = cursor->snapshot->space;
	struct frame *caller = &attempt->caller;

	*caller = *attempt->callee;
	if (!space->options.leave_special_frame ||
	    !space->options.leave_special_frame(space->options.context, &caller->pc,
						caller->registers, &caller->known) ||
	    !(caller->known & REGISTER_BIT(attempt->arch->sp)))
		return false;
	caller->is_caller = false;
	caller->site = site_find(cursor->finder, space, caller->pc, false);
	return true;
}

/*
 * A guess is allowed if no rule could be applied, or if a bad frame came from a rule that was
 * itself inferred, by analysis or for JIT code.
 */
static bool may_guess(const struct site *site, enum unspool_stop stop)
{
	if (site->kind == SITE_UNMAPPED || site->code == UNSPOOL_CODE_MANAGED)
		return false;
	if (stop != UNSPOOL_STOP_BAD_FRAME)
		return stop == UNSPOOL_STOP_NO_RULE;
	return site->is_generated ||
	       (site->rule && !site->leave && !rule_is_from_tables(site->rule));
}

bool cursor_step(struct cursor *cursor)
{
	const struct site *site = &cursor->frame.site;
	struct attempt attempt;
	bool stepped = false;

	attempt.cursor = cursor;
	attempt.arch = cursor->snapshot->space->arch;
	attempt.callee = &cursor->frame;
	attempt.cfa = attempt.unreadable = 0;
	attempt.stop = UNSPOOL_STOP_NO_RULE;
	cursor->label = 0;
	if (site->kind == SITE_FIBER_END)
		attempt.stop = UNSPOOL_STOP_WHOLE;
	else if (site->kind == SITE_UNMAPPED)
		attempt.stop = UNSPOOL_STOP_NO_MAPPING;
	else if (site->kind == SITE_SPECIAL)
		stepped = step_by_accessor(&attempt);
	else if (site->code == UNSPOOL_CODE_MANAGED)
		stepped = managed_leave(&attempt);
	else if (site->leave)
		stepped = site->leave(&attempt);
	else if (site->rule && !(site->rule->flags & RULE_OTHER_STACK))
		stepped = step_by_rule(&attempt, site->rule);

	if (!stepped && may_analyse(cursor) && may_guess(site, attempt.stop))
		stepped = step_by_guess(&attempt);
	if (site->code == UNSPOOL_CODE_LABELLED)
		managed_label(&attempt, stepped);
	if (stepped)
		cursor->frame = attempt.caller;
	cursor->stop = attempt.stop;
	cursor->unreadable = attempt.unreadable;
	return stepped;
}

bool cursor_init(struct cursor *cursor, struct site_finder *finder,
		 const struct unspool_snapshot *snapshot)
{
	const struct unspool_arch *arch = snapshot->space->arch;

	*cursor = (struct cursor){ finder, snapshot, .stop = UNSPOOL_STOP_NO_USER_STACK };
	if (!(snapshot->known_registers & REGISTER_BIT(arch->sp)))
		return false;
	memcpy(cursor->frame.registers, snapshot->registers,
	       arch->register_count * sizeof(uint64_t));
	cursor->frame.known = snapshot->known_registers;
	cursor->frame.pc = snapshot->pc;
	cursor->frame.site = site_find(finder, snapshot->space, snapshot->pc, false);
	return true;
}
