/*
 * Turns a state into a rule. A state often knows several places for one value, and this picks the
 * one that a walk is most likely to be able to read.
 */
#include "unwind/sources/analysis/state.h"

/* Whether the frame pointer points at the slot where the caller's is saved. */
static bool is_frame_pointer_set(const struct state *state, const struct unspool_arch *arch)
{
	for (size_t i = 0; i < state->slot_count; i++) {
		if (value_equal(state->slots[i].address, state->registers[arch->fp]))
			return value_equal(state->slots[i].content,
					   value_relative(BASE_INITIAL + arch->fp, 0));
	}
	return false;
}

/*
 * A register at a known distance from `base`. The frame and stack pointers come first, as a walk
 * knows them in every frame, and then those in `allowed`.
 */
static uint8_t register_based_on(const struct state *state, const struct unspool_arch *arch,
				 int32_t base, uint64_t allowed)
{
	bool fp_fits = value_is_from(state->registers[arch->fp], base);

	if (fp_fits && is_frame_pointer_set(state, arch))
		return arch->fp;
	if (value_is_from(state->registers[arch->sp], base))
		return arch->sp;
	if (fp_fits)
		return arch->fp;
	for (uint8_t number = 0; number < arch->register_count; number++) {
		if ((allowed & REGISTER_BIT(number)) &&
		    value_is_from(state->registers[number], base))
			return number;
	}
	return NO_REGISTER;
}

static bool is_below_stack_pointer(const struct state *state, const struct unspool_arch *arch,
				   const struct slot *slot)
{
	struct value sp = state->registers[arch->sp];

	return slot->address.base == sp.base && slot->address.offset < sp.offset;
}

static bool place_of_slot(const struct state *state, const struct unspool_arch *arch,
			  const struct slot *slot, bool cfa_is_known, struct place *ret)
{
	uint8_t base;

	if (cfa_is_known && slot->address.base == BASE_CFA) {
		*ret = (struct place){ .kind = PLACE_AT_CFA, .offset = slot->address.offset };
		return true;
	}
	base = register_based_on(state, arch, slot->address.base, UINT64_MAX);
	if (base == NO_REGISTER)
		return false;
	*ret = (struct place){ .kind = PLACE_AT_REGISTER,
			       .base = base,
			       .offset = slot->address.offset - state->registers[base].offset };
	return true;
}

static bool cfa_in_register(const struct state *state, const struct unspool_arch *arch,
			    uint64_t allowed, struct place *ret)
{
	uint8_t base = register_based_on(state, arch, BASE_CFA, allowed);

	if (base != NO_REGISTER)
		*ret = (struct place){ .kind = PLACE_REGISTER,
				       .base = base,
				       .offset = -state->registers[base].offset };
	return base != NO_REGISTER;
}

/* A function that realigns its stack may keep its old stack pointer only in a slot. */
static bool cfa_in_memory(const struct state *state, const struct unspool_arch *arch,
			  struct place *ret)
{
	for (size_t i = 0; i < state->slot_count; i++) {
		const struct slot *slot = &state->slots[i];

		if (value_is_from(slot->content, BASE_CFA) &&
		    !is_below_stack_pointer(state, arch, slot) &&
		    place_of_slot(state, arch, slot, false, ret)) {
			ret->addend = (int32_t)-slot->content.offset;
			return true;
		}
	}
	return false;
}

/*
 * Finds one of the caller's values. `home` is the register that it came in, or NO_REGISTER. It
 * prefers a slot in the frame, then a register, then a slot in the red zone.
 */
static struct place find_callers_value(const struct state *state, const struct unspool_arch *arch,
				       struct value wanted, uint8_t home)
{
	bool is_live = home != NO_REGISTER && value_equal(state->registers[home], wanted);
	struct place place, in_red_zone = { .kind = PLACE_UNDEFINED };

	for (size_t i = 0; i < state->slot_count; i++) {
		const struct slot *slot = &state->slots[i];

		if (!value_equal(slot->content, wanted) ||
		    !place_of_slot(state, arch, slot, true, &place))
			continue;
		if (!is_below_stack_pointer(state, arch, slot)) {
			place.flags = is_live ? PLACE_ALSO_LIVE : 0;
			return place;
		}
		in_red_zone = place;
		in_red_zone.flags = PLACE_RED_ZONE;
	}
	if (is_live)
		return (struct place){ .kind = PLACE_REGISTER, .base = home };
	for (uint8_t number = 0; number < arch->register_count; number++) {
		if (value_equal(state->registers[number], wanted))
			return (struct place){ .kind = PLACE_REGISTER, .base = number };
	}
	return in_red_zone;
}

bool state_has_return_address(const struct state *state, const struct unspool_arch *arch)
{
	return arch->link == NO_REGISTER ||
	       find_callers_value(state, arch, value_relative(BASE_RETURN_ADDRESS, 0), arch->link)
			       .kind != PLACE_UNDEFINED;
}

bool state_rule(const struct state *state, const struct unspool_arch *arch, struct rule *ret)
{
	int32_t depth = state_depth(state, arch);

	rule_init(ret, SOURCE_ANALYSIS);
	if (state->is_root)
		return true;
	if (depth < 0 && depth != DEPTH_UNKNOWN)
		return false;
	if (!cfa_in_register(state, arch, arch->callee_saved, &ret->cfa) &&
	    !cfa_in_memory(state, arch, &ret->cfa)) {
		if (!cfa_in_register(state, arch, UINT64_MAX, &ret->cfa))
			return false;
		/* Code that meant to come back would not leave its old stack pointer in a scratch
		 * register. */
		ret->flags = state->has_loaded_sp ? RULE_OTHER_STACK : 0;
	}
	ret->depth = depth == DEPTH_UNKNOWN ? 0 : depth;
	if (state->registers[arch->system_call_result].kind == VALUE_CLONE_RESULT)
		ret->flags |= RULE_ROOT_IN_CHILD;

	for (uint64_t left = arch->callee_saved; left; left &= left - 1) {
		uint8_t number = (uint8_t)__builtin_ctzll(left);
		struct place place = find_callers_value(
			state, arch, value_relative(BASE_INITIAL + number, 0), number);

		if (place.kind != PLACE_REGISTER || place.base != number)
			rule_save(ret, number, place);
	}
	ret->return_address =
		find_callers_value(state, arch, value_relative(BASE_RETURN_ADDRESS, 0), arch->link);
	return ret->return_address.kind != PLACE_UNDEFINED;
}
