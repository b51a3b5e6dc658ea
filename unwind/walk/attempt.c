#include "unwind/walk/attempt.h"

#include "unwind/base/reader.h"
#include "unwind/sources/cfi/expression.h"

/*
 * A failed read between RED_ZONE_SIZE below the stack pointer and about this far above it means
 * that the snapshot is too short. Anywhere else, it means that the rule gave a wild address.
 */
#define MAX_FRAME_SIZE (UINT64_C(64) << 20)
#define RED_ZONE_SIZE 512

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *ret)
{
	struct attempt *attempt = context;
	uint64_t sp = attempt->callee->registers[attempt->arch->sp];
	uint8_t bytes[8];

	if (snapshot_read(attempt->cursor->snapshot, address, bytes, size)) {
		*ret = load_unsigned(bytes, size, attempt->arch->big_endian);
		return true;
	}
	attempt->unreadable = address;
	return attempt_fail(attempt, address - sp + RED_ZONE_SIZE < MAX_FRAME_SIZE
					     ? UNSPOOL_STOP_SNAPSHOT_ENDED
					     : UNSPOOL_STOP_BAD_FRAME);
}

static bool read_register(void *context, uint64_t number, uint64_t *ret)
{
	struct attempt *attempt = context;

	if (number == attempt->arch->pc_column) {
		*ret = attempt->callee->pc;
		return true;
	}
	if (number >= attempt->arch->register_count ||
	    !(attempt->callee->known & REGISTER_BIT(number)))
		return attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
	*ret = attempt->callee->registers[number];
	return true;
}

/* The value that a place gives, or the address where it says that the value is. */
static bool locate(struct attempt *attempt, const struct place *place, const uint64_t *cfa,
		   uint64_t *ret)
{
	struct expression_inputs inputs = { attempt->arch, 0,		cfa,
					    read_register, read_memory, attempt };
	const struct mapping *mapping;

	switch (place->kind) {
	case PLACE_CFA:
	case PLACE_AT_CFA:
		*ret = attempt->cfa;
		break;
	case PLACE_REGISTER:
	case PLACE_AT_REGISTER:
		if (!read_register(attempt, place->base, ret))
			return false;
		break;
	case PLACE_EXPRESSION:
	case PLACE_AT_EXPRESSION:
		mapping = space_find(attempt->cursor->snapshot->space,
				     cursor_frame_address(attempt->cursor));
		inputs.bias = mapping ? mapping->bias : 0;
		attempt->stop = UNSPOOL_STOP_NO_RULE;
		return expression_evaluate(place->expression, place->expression_size, &inputs, ret);
	default:
		return attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
	}
	*ret = arch_truncate(attempt->arch, *ret + (uint64_t)place->offset);
	return true;
}

static bool is_in_memory(const struct place *place)
{
	return place->kind == PLACE_AT_CFA || place->kind == PLACE_AT_REGISTER ||
	       place->kind == PLACE_AT_EXPRESSION;
}

/* The value of the CFA or of the return address, without which the step fails. */
static bool evaluate(struct attempt *attempt, const struct place *place, const uint64_t *cfa,
		     uint64_t *ret)
{
	if (!locate(attempt, place, cfa, ret) ||
	    (is_in_memory(place) && !read_memory(attempt, *ret, attempt->arch->word_size, ret))) {
		attempt->cursor->missed_register |= attempt->stop == UNSPOOL_STOP_NO_RULE;
		return false;
	}
	if (place->kind == PLACE_AT_REGISTER)
		*ret = arch_truncate(attempt->arch, *ret + (uint64_t)place->addend);
	return true;
}

/*
 * CFI often goes on naming a register's slot after the epilogue has popped it. The register itself
 * has the caller's value then, and the slot may be overwritten or outside the snapshot.
 */
static bool is_already_restored(const struct attempt *attempt, const struct rule *rule,
				const struct place *place, uint64_t slot)
{
	const struct frame *callee = attempt->callee;

	if (callee->is_caller || !rule_is_from_tables(rule) || (rule->flags & RULE_SIGNAL_FRAME) ||
	    (place->flags & PLACE_RED_ZONE))
		return false;
	/*
	 * gcc's CFI for a realigned frame says that rbp is saved at [rbp]. After pop %rbp, that
	 * address is in the caller's frame.
	 */
	if (place->kind == PLACE_AT_REGISTER && place->base == attempt->arch->fp &&
	    slot >= attempt->cfa)
		return true;
	return slot < callee->registers[attempt->arch->sp] &&
	       (place->kind == PLACE_AT_CFA || place->base == attempt->arch->fp) &&
	       !rule_find(rule, attempt->arch->sp);
}

/* Where the value is kept, for unspool_cursor_where. `located` is the result of `locate`. */
static struct unspool_save save_of(const struct attempt *attempt, const struct place *place,
				   uint64_t located)
{
	if (is_in_memory(place) && (place->kind != PLACE_AT_REGISTER || !place->addend))
		return (struct unspool_save){ UNSPOOL_SAVED_IN_MEMORY, located };
	if (place->kind == PLACE_REGISTER && !place->offset && attempt->cursor->saves)
		return attempt->cursor->saves->of[place->base];
	return (struct unspool_save){ UNSPOOL_SAVED_NOWHERE };
}

/* Recovers one register of the caller. For a floating-point register, only its place is noted. */
static void restore(struct attempt *attempt, const struct rule *rule, const struct place *place)
{
	struct saves *saves = attempt->cursor->next_saves;
	uint64_t located = 0, bit = REGISTER_BIT(place->number);
	bool found = locate(attempt, place, &attempt->cfa, &located);
	uint64_t value = located;

	if (found && is_in_memory(place) && is_already_restored(attempt, rule, place, located))
		return;
	if (place->number >= MAX_REGISTERS) {
		if (saves) {
			saves->of[place->number] = save_of(attempt, place, located);
			saves->wide_known = found && is_in_memory(place) ? saves->wide_known | bit
									 : saves->wide_known & ~bit;
		}
		return;
	}
	if (found && is_in_memory(place)) {
		found = attempt_read_word(attempt, located, &value);
		if (place->kind == PLACE_AT_REGISTER)
			value += (uint64_t)place->addend;
	}
	if (found) {
		attempt->caller.registers[place->number] = value;
		attempt->caller.known |= bit;
	} else if (!(place->flags & PLACE_ALSO_LIVE)) {
		attempt->caller.known &= ~bit;
	}
	if (found && saves) {
		saves->of[place->number] = save_of(attempt, place, located);
		saves->restored |= bit;
	}
}

/* Starts the caller's saves as a copy of the callee's, for `restore` to update. */
static void begin_saves(struct attempt *attempt, const struct rule *rule)
{
	struct saves *saves = attempt->cursor->next_saves;
	uint64_t located = 0;

	*saves = *attempt->cursor->saves;
	saves->restored = 0;
	saves->of[attempt->arch->sp].kind = UNSPOOL_SAVED_NOWHERE;
	locate(attempt, &rule->return_address, &attempt->cfa, &located);
	saves->pc = save_of(attempt, &rule->return_address, located);
	if (!rule_tracks_wide_registers(rule))
		saves->wide_known = 0;
}

/* Removes AArch64's pointer authentication code, or ARM's Thumb bit. */
static uint64_t strip_return_address(const struct unspool_space *space, uint64_t address)
{
	unsigned bits = space->options.address_bits ?: space->arch->address_bits;

	if (space->arch->address_bits && bits < 64)
		address &= (UINT64_C(1) << bits) - 1;
	return address & ~(uint64_t)space->arch->mode_bits;
}

/*
 * The progress check: a caller's stack pointer must be above its callee's. It may be equal only for
 * an interrupted function whose return address is still in a register.
 */
static bool has_moved_up(const struct attempt *attempt, const struct rule *rule)
{
	uint8_t sp = attempt->arch->sp;
	uint64_t before = attempt->callee->registers[sp], after = attempt->caller.registers[sp];

	if (!(attempt->caller.known & REGISTER_BIT(sp)))
		return false;
	/*
	 * These may lead to another stack: a signal frame, a rule that restores sp explicitly, and
	 * a CFA that is based on another register and lies outside the callee's range. From
	 * analysis, that must be in code that has lost track of the stack pointer.
	 */
	if ((rule->flags & RULE_SIGNAL_FRAME) || rule_find(rule, sp) ||
	    ((rule_is_from_tables(rule) || (rule->source == SOURCE_ANALYSIS && !rule->depth &&
					    !attempt->callee->site.is_generated)) &&
	     (rule->cfa.base != sp || rule->cfa.kind != PLACE_REGISTER) && after < before &&
	     !snapshot_range(attempt->cursor->snapshot, after, before - after)))
		return true;
	return after > before || (after == before && !is_in_memory(&rule->return_address) &&
				  !attempt->callee->is_caller);
}

/* Whether the caller's pc is believable. A rule from analysis gets less trust than a table's. */
static bool check_site(struct attempt *attempt, const struct rule *rule)
{
	switch (attempt->caller.site.kind) {
	case SITE_UNMAPPED:
		return attempt_fail(attempt, rule_is_from_tables(rule) && attempt->caller.pc
						     ? UNSPOOL_STOP_NO_MAPPING
						     : UNSPOOL_STOP_BAD_FRAME);
	case SITE_UNCHECKED:
		return rule->source != SOURCE_ANALYSIS ||
		       attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	case SITE_IMPOSSIBLE:
		return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	default:
		return true;
	}
}

bool attempt_rule(struct attempt *attempt, const struct rule *rule)
{
	const struct unspool_arch *arch = attempt->arch;
	struct cursor *cursor = attempt->cursor;
	struct frame *caller = &attempt->caller;
	uint64_t result;

	*caller = *attempt->callee;
	attempt->unreadable = 0;
	if (rule_is_root(rule))
		return attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	if ((rule->flags & RULE_ROOT_IN_CHILD) && !attempt->callee->is_caller &&
	    read_register(attempt, arch->system_call_result, &result) && result == 0)
		return attempt_fail(attempt, UNSPOOL_STOP_WHOLE);
	if (!evaluate(attempt, &rule->cfa, NULL, &attempt->cfa))
		return false;
	caller->registers[arch->sp] = attempt->cfa;
	if (cursor->saves)
		begin_saves(attempt, rule);
	/* The link register holds the caller's own pc. As its return address, that would loop. */
	if (arch->link != NO_REGISTER)
		caller->known &= ~REGISTER_BIT(arch->link);
	for (size_t i = 0; i < rule->saved_count; i++)
		restore(attempt, rule, &rule->saved[i]);
	if (!has_moved_up(attempt, rule))
		return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	if (!evaluate(attempt, &rule->return_address, &attempt->cfa, &caller->pc))
		return false;
	attempt->unreadable = 0;

	caller->pc = strip_return_address(cursor->snapshot->space, caller->pc);
	caller->pc_slot = attempt->cfa + (uint64_t)rule->return_address.offset;
	caller->is_caller = !(rule->flags & RULE_SIGNAL_FRAME);
	caller->fp_is_suspect &= !rule_find(rule, arch->fp);
	caller->site =
		site_find(cursor->finder, cursor->snapshot->space, caller->pc, caller->is_caller);
	return check_site(attempt, rule);
}

bool attempt_rule_from(struct attempt *attempt, const struct rule *rule, uint64_t sp)
{
	const struct frame *callee = attempt->callee;
	struct frame moved = *callee;
	bool stepped;

	moved.registers[attempt->arch->sp] = sp;
	attempt->callee = &moved;
	stepped = attempt_rule(attempt, rule);
	attempt->callee = callee;
	return stepped;
}

bool attempt_read_word(struct attempt *attempt, uint64_t address, uint64_t *ret)
{
	return read_memory(attempt, address, attempt->arch->word_size, ret);
}
