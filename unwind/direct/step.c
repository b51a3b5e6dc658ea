#include "unwind/direct/step.h"

#include "unwind/base/vector.h"
#include "unwind/sources/cfi/expression.h"

/* A damaged stack can loop through signal frames. */
#define MOST_DESCENTS 64
/* So many bytes above a zero must hold no return address for it to end a fiber. */
#define FIBER_END_CLEARANCE 1024
#define LARGEST_GUESSED_FRAME 16384
#define LEAST_REALIGNMENT 32
#define MOST_REALIGNMENT 256
/* Linux maps nothing below this. */
#define LOWEST_CODE 0x1000

struct step {
	struct direct_target *target;
	const struct direct_frame *callee;
	struct direct_frame caller;
	uint64_t cfa;
	enum unspool_stop stop;
	struct rule rule;
};

static bool fail(struct step *step, enum unspool_stop stop)
{
	step->stop = stop;
	return false;
}

bool direct_register(struct direct_target *target, const struct direct_frame *frame, uint8_t number,
		     uint64_t *ret)
{
	uint64_t place = frame->places[number];

	if (number == target->arch->sp) {
		*ret = frame->sp;
		return true;
	}
	if (frame->holders[number] == HELD_AS_VALUE) {
		*ret = place;
		return true;
	}
	if (frame->holders[number] == HELD_IN_MEMORY)
		return target->read_word(target, place, ret);
	return frame->holders[number] == HELD_IN_THREAD &&
	       target->read_register(target, (uint8_t)place, ret);
}

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *ret)
{
	struct step *step = context;

	if (!step->target->read_word(step->target, address, ret))
		return fail(step, UNSPOOL_STOP_BAD_FRAME);
	*ret &= UINT64_MAX >> (64 - 8 * size);
	return true;
}

static bool read_register(void *context, uint64_t number, uint64_t *ret)
{
	struct step *step = context;

	if (number == step->target->arch->pc_column) {
		*ret = step->callee->pc;
		return true;
	}
	return (number < step->target->arch->register_count &&
		direct_register(step->target, step->callee, (uint8_t)number, ret)) ||
	       fail(step, UNSPOOL_STOP_NO_RULE);
}

/* HELD_NOWHERE if the place cannot be worked out. */
static enum holder locate(struct step *step, const struct place *place, const uint64_t *cfa,
			  uint64_t *ret)
{
	struct expression_inputs inputs = { step->target->arch, 0,	     cfa,
					    read_register,	read_memory, step };

	switch (place->kind) {
	case PLACE_CFA:
	case PLACE_AT_CFA:
		*ret = step->cfa + (uint64_t)place->offset;
		return place->kind == PLACE_CFA ? HELD_AS_VALUE : HELD_IN_MEMORY;
	case PLACE_REGISTER:
	case PLACE_AT_REGISTER:
		if (!read_register(step, place->base, ret))
			return HELD_NOWHERE;
		*ret += (uint64_t)place->offset;
		if (place->kind == PLACE_REGISTER || !place->addend)
			return place->kind == PLACE_REGISTER ? HELD_AS_VALUE : HELD_IN_MEMORY;
		if (!read_memory(step, *ret, sizeof(*ret), ret))
			return HELD_NOWHERE;
		*ret += (uint64_t)place->addend;
		return HELD_AS_VALUE;
	case PLACE_EXPRESSION:
	case PLACE_AT_EXPRESSION:
		if (!expression_evaluate(place->expression, place->expression_size, &inputs, ret))
			return HELD_NOWHERE;
		return place->kind == PLACE_EXPRESSION ? HELD_AS_VALUE : HELD_IN_MEMORY;
	default:
		return HELD_NOWHERE;
	}
}

/* `slot_ret` gets the address that the value was read from, or 0. */
static bool evaluate(struct step *step, const struct place *place, const uint64_t *cfa,
		     uint64_t *ret, uint64_t *slot_ret)
{
	enum holder holder;

	step->stop = UNSPOOL_STOP_NO_RULE;
	holder = locate(step, place, cfa, ret);
	*slot_ret = holder == HELD_IN_MEMORY ? *ret : 0;
	return holder == HELD_AS_VALUE ||
	       (holder == HELD_IN_MEMORY && read_memory(step, *ret, sizeof(*ret), ret));
}

static void restore(struct step *step, const struct place *place)
{
	const struct unspool_arch *arch = step->target->arch;
	const struct direct_frame *callee = step->callee;
	uint64_t located = 0;
	enum holder holder;

	if (place->number >= MAX_REGISTERS)
		return;
	if (place->kind == PLACE_REGISTER && !place->offset && place->base != arch->sp &&
	    place->base < MAX_REGISTERS) {
		holder = callee->holders[place->base];
		located = callee->places[place->base];
	} else {
		holder = locate(step, place, &step->cfa, &located);
	}
	/* gcc's CFI for a realigned frame goes on saying that rbp is at [rbp] after the pop. */
	if (!callee->is_caller && place->kind == PLACE_AT_REGISTER && place->base == arch->fp &&
	    located >= step->cfa)
		return;
	step->caller.holders[place->number] = holder;
	step->caller.places[place->number] = located;
}

/* A caller's stack pointer is above its callee's, unless the rule can lead to another stack. */
static bool has_made_progress(struct step *step)
{
	const struct rule *rule = &step->rule;
	uint8_t sp = step->target->arch->sp;
	bool may_switch = (rule->flags & RULE_SIGNAL_FRAME) || rule_find(rule, sp) ||
			  (rule_is_from_tables(rule) &&
			   (rule->cfa.kind != PLACE_REGISTER || rule->cfa.base != sp));
	bool is_leaf = step->caller.sp == step->callee->sp && !step->callee->is_caller &&
		       !step->caller.pc_slot;

	return step->caller.sp > step->callee->sp || is_leaf ||
	       (may_switch && step->caller.descents++ < MOST_DESCENTS);
}

static bool apply_rule(struct step *step)
{
	const struct unspool_arch *arch = step->target->arch;
	const struct rule *rule = &step->rule;
	const struct place *sp = rule_find(rule, arch->sp);
	struct direct_frame *caller = &step->caller;
	uint64_t slot;

	*caller = *step->callee;
	if ((rule->flags & RULE_ROOT_IN_CHILD) && !caller->is_caller &&
	    read_register(step, arch->system_call_result, &slot) && slot == 0)
		return fail(step, UNSPOOL_STOP_WHOLE);
	if (!evaluate(step, &rule->cfa, NULL, &step->cfa, &slot))
		return false;
	caller->sp = step->cfa;
	if ((sp && !evaluate(step, sp, &step->cfa, &caller->sp, &slot)) ||
	    !evaluate(step, &rule->return_address, &step->cfa, &caller->pc, &caller->pc_slot))
		return false;
	if (arch->link != NO_REGISTER)
		caller->holders[arch->link] = HELD_NOWHERE;
	for (size_t i = 0; i < rule->saved_count; i++)
		restore(step, &rule->saved[i]);
	if (arch->address_bits)
		caller->pc &= (UINT64_C(1) << arch->address_bits) - 1;
	caller->is_caller = !(rule->flags & RULE_SIGNAL_FRAME);
	return has_made_progress(step) || fail(step, UNSPOOL_STOP_BAD_FRAME);
}

static bool holds_return_address(struct direct_target *target, uint64_t start, uint64_t end)
{
	uint64_t word;

	for (; start < end && target->read_word(target, start, &word); start += sizeof(word)) {
		/* A pointer into the stack itself is the commonest word that is not one. */
		if (word >= LOWEST_CODE &&
		    word - start + LARGEST_GUESSED_FRAME > 2 * LARGEST_GUESSED_FRAME &&
		    direct_follows_call(target, word))
			return true;
	}
	return false;
}

/* Applies the step's rule, and checks the caller that it gives. This overwrites the rule. */
static bool attempt(struct step *step)
{
	struct direct_frame *caller = &step->caller;
	bool is_trusted = rule_is_from_tables(&step->rule);
	bool is_in_unread_code = step->callee->brief.kind == BRIEF_UNREADABLE;

	if (!apply_rule(step))
		return false;
	/* Fiber libraries end a stack with 0. Above a zero that damage left lie real callers. */
	if (caller->is_caller && caller->pc < LOWEST_CODE)
		return fail(step,
			    !caller->pc && is_trusted &&
					    !holds_return_address(step->target, caller->sp,
								  caller->sp + FIBER_END_CLEARANCE)
				    ? UNSPOOL_STOP_WHOLE
				    : UNSPOOL_STOP_BAD_FRAME);
	caller->brief = direct_brief(step->target, caller->pc, caller->is_caller, &step->rule);
	if (!caller->is_caller)
		return true;
	switch (caller->brief.kind) {
	case BRIEF_UNREADABLE:
		return (step->target->may_lack_code && (is_trusted || is_in_unread_code)) ||
		       fail(step, is_trusted ? UNSPOOL_STOP_NO_MAPPING : UNSPOOL_STOP_BAD_FRAME);
	case BRIEF_FIBER_END:
		return is_trusted || fail(step, UNSPOOL_STOP_BAD_FRAME);
	default:
		return caller->brief.kind != BRIEF_IMPOSSIBLE || fail(step, UNSPOOL_STOP_BAD_FRAME);
	}
}

/* The CFI of hand-written assembly is often wrong, so the code gets the last word. */
static bool step_by_rule(struct step *step)
{
	struct direct_target *target = step->target;
	const struct direct_frame *callee = step->callee;
	enum unspool_stop stop;

	if (callee->brief.kind == BRIEF_SIMPLE)
		brief_expand(&callee->brief, target->arch, &step->rule);
	else if (!direct_rule(target, callee->pc, callee->is_caller, &step->rule))
		return false;
	if (attempt(step))
		return true;
	stop = step->stop;
	return (stop != UNSPOOL_STOP_WHOLE && stop != UNSPOOL_STOP_NO_RULE && !callee->is_caller &&
		direct_rule_from_code(target, callee->pc, false, &step->rule) && attempt(step)) ||
	       fail(step, stop);
}

/*
 * gcc realigns a stack by building the frame record around a copy of the return address. The
 * original lies above it, and so does the caller's stack pointer.
 */
static bool may_be_realigned(struct step *step)
{
	uint64_t start = step->caller.sp, word;

	for (uint64_t at = start; start % LEAST_REALIGNMENT == 0 && at < start + MOST_REALIGNMENT &&
				  step->target->read_word(step->target, at, &word);
	     at += sizeof(word)) {
		if (word == step->caller.pc)
			return true;
	}
	return false;
}

/*
 * If the frame pointer were an outer function's, this one's return address would lie below it. The
 * slots of code that cannot be read are too often stale for that test, but its top two tell whether
 * a prologue is under way.
 */
static bool step_by_frame_pointer(struct step *step)
{
	struct direct_target *target = step->target;
	const struct direct_frame *callee = step->callee;
	uint64_t fp, end;

	if (!target->arch->has_frame_records || !read_register(step, target->arch->fp, &fp) ||
	    fp - callee->sp > LARGEST_GUESSED_FRAME || fp % sizeof(fp))
		return false;
	end = fp;
	if (callee->brief.kind == BRIEF_UNREADABLE)
		end = callee->is_caller ? 0 : MIN(fp, callee->sp + 2 * sizeof(fp));
	if (holds_return_address(target, callee->sp, end))
		return false;
	rule_init_frame_record(&step->rule, target->arch);
	return attempt(step) && (callee->brief.kind == BRIEF_UNREADABLE || !may_be_realigned(step));
}

static bool find_caller(struct step *step)
{
	const struct direct_frame *callee = step->callee;

	switch (callee->brief.kind) {
	case BRIEF_ROOT:
	case BRIEF_FIBER_END:
		return fail(step, UNSPOOL_STOP_WHOLE);
	case BRIEF_IMPOSSIBLE:
		return fail(step, UNSPOOL_STOP_BAD_FRAME);
	case BRIEF_IN_TRANSIT:
		return fail(step, UNSPOOL_STOP_NO_RULE);
	case BRIEF_NO_RULE:
		return step_by_frame_pointer(step) || fail(step, UNSPOOL_STOP_NO_RULE);
	case BRIEF_UNREADABLE:
		if (step->target->may_lack_code && callee->pc >= LOWEST_CODE)
			return step_by_frame_pointer(step) || fail(step, UNSPOOL_STOP_NO_MAPPING);
		/* A call through a bad pointer faults before the callee has done anything. */
		rule_init_entry(&step->rule, step->target->arch);
		return attempt(step) || fail(step, UNSPOOL_STOP_NO_MAPPING);
	default:
		return step_by_rule(step);
	}
}

bool direct_step(struct direct_target *target, struct direct_frame *frame,
		 enum unspool_stop *stop_ret)
{
	struct step step;

	step.target = target;
	step.callee = frame;
	step.cfa = 0;
	step.stop = UNSPOOL_STOP_NO_RULE;
	if (!frame->has_brief)
		frame->brief = direct_brief(target, frame->pc, frame->is_caller, &step.rule);
	frame->has_brief = true;
	if (!find_caller(&step)) {
		*stop_ret = step.stop;
		return false;
	}
	*frame = step.caller;
	return true;
}
