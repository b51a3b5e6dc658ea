#include "unwind/walk/cursor.h"

#include <string.h>

#include "unwind/image/lookup.h"
#include "unwind/walk/guess.h"

static const struct rule *analysed_rule(const struct cursor *cursor)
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
	analysed = rule_is_from_tables(rule) ? analysed_rule(cursor) : rule;
	if (analysed && analysed->depth) {
		frame->registers[arch->fp] =
			frame->registers[arch->sp] + (uint64_t)(analysed->depth - rule->cfa.offset);
		frame->known |= REGISTER_BIT(arch->fp);
	}
}

/*
 * Whether a return address of 0 can be believed. Not in JIT code, and not if analysis found no
 * frame: that code may have been jumped to, and then the top of its stack is any number.
 */
static bool may_end_fiber(const struct attempt *attempt, const struct rule *rule)
{
	return !attempt->callee->site.is_generated &&
	       (rule_is_from_tables(rule) || rule->cfa.base != attempt->arch->sp ||
		rule->cfa.offset > attempt->arch->call_push);
}

static bool step_by_rule(struct attempt *attempt, const struct rule *rule)
{
	struct cursor *cursor = attempt->cursor;
	const struct rule *analysed;
	enum unspool_stop stop;

	recover_frame_pointer(cursor, rule);
	if (attempt_rule(attempt, rule))
		return true;
	stop = attempt->stop;
	if (stop == UNSPOOL_STOP_WHOLE || stop == UNSPOOL_STOP_SNAPSHOT_ENDED)
		return false;
	/* A return address of 0 is how many fiber libraries end a stack. */
	if (attempt->caller.pc == 0 && attempt->caller.is_caller && may_end_fiber(attempt, rule))
		stop = UNSPOOL_STOP_WHOLE;
	if (!rule_is_from_tables(rule) || !may_analyse(cursor))
		return attempt_fail(attempt, stop);

	/* The CFI of hand-written assembly is often wrong, so try analysis. */
	analysed = analysed_rule(cursor);
	if (analysed && attempt_rule(attempt, analysed))
		return true;
	return attempt_fail(attempt,
			    analysed && attempt->stop == UNSPOOL_STOP_WHOLE ? attempt->stop : stop);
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
	if (site->kind == SITE_UNMAPPED)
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
	attempt.cfa = 0;
	attempt.stop = UNSPOOL_STOP_NO_RULE;
	if (site->kind == SITE_FIBER_END)
		attempt.stop = UNSPOOL_STOP_WHOLE;
	else if (site->kind == SITE_UNMAPPED)
		attempt.stop = UNSPOOL_STOP_NO_MAPPING;
	else if (site->kind == SITE_SPECIAL)
		stepped = step_by_accessor(&attempt);
	else if (site->leave)
		stepped = site->leave(&attempt);
	else if (site->rule && !(site->rule->flags & RULE_OTHER_STACK))
		stepped = step_by_rule(&attempt, site->rule);

	if (!stepped && may_analyse(cursor) && may_guess(site, attempt.stop))
		stepped = step_by_guess(&attempt);
	if (stepped)
		cursor->frame = attempt.caller;
	cursor->stop = attempt.stop;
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
