#include "unwind/walk/cursor.h"

#include "unwind/base/reader.h"
#include "unwind/cfi/expression.h"
#include "unwind/profile/lookup.h"

/* A slot further than this above the stack pointer is no part of the same stack. */
#define MAX_FRAME_SIZE (UINT64_C(64) << 20)
#define RED_ZONE_SIZE 512

/* One try at leaving the cursor's frame by some rule. */
struct attempt {
	struct cursor *cursor;
	const struct unspool_arch *arch;
	const struct frame *callee;
	struct frame caller;
	uint64_t cfa;
	/* Why the last read failed. */
	enum unspool_stop stop;
};

const struct unspool_range *snapshot_range(const struct unspool_snapshot *snapshot,
					   uint64_t address, size_t size)
{
	for (size_t i = 0; i < snapshot->range_count; i++) {
		const struct unspool_range *range = &snapshot->ranges[i];

		if (range->size >= size && address - range->address <= range->size - size)
			return range;
	}
	return NULL;
}

static bool fail(struct attempt *attempt, enum unspool_stop stop)
{
	attempt->stop = stop;
	return false;
}

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *ret)
{
	struct attempt *attempt = context;
	const struct unspool_snapshot *snapshot = attempt->cursor->snapshot;
	const struct unspool_range *range = snapshot_range(snapshot, address, size);
	uint64_t sp = attempt->callee->registers[attempt->arch->sp];
	const struct mapping *mapping;
	uint8_t bytes[8];

	if (range) {
		*ret = load_unsigned((const uint8_t *)range->bytes + (address - range->address),
				     size, attempt->arch->big_endian);
		return true;
	}
	mapping = space_find(snapshot->space, address);
	if (mapping && mapping->image &&
	    space_read_code(snapshot->space, mapping, address, bytes, size) == size) {
		*ret = load_unsigned(bytes, size, attempt->arch->big_endian);
		return true;
	}
	return fail(attempt, address - sp + RED_ZONE_SIZE < MAX_FRAME_SIZE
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
		return fail(attempt, UNSPOOL_STOP_NO_RULE);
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
		return fail(attempt, UNSPOOL_STOP_NO_RULE);
	}
	*ret = arch_truncate(attempt->arch, *ret + (uint64_t)place->offset);
	return true;
}

static bool is_in_memory(const struct place *place)
{
	return place->kind == PLACE_AT_CFA || place->kind == PLACE_AT_REGISTER ||
	       place->kind == PLACE_AT_EXPRESSION;
}

/* For a value that the walk cannot do without. */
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

/* Tables go on naming a slot after the epilogue has popped it, and the register is right then. */
static bool is_already_restored(const struct attempt *attempt, const struct rule *rule,
				const struct place *place, uint64_t slot)
{
	const struct frame *callee = attempt->callee;

	if (callee->is_caller || !rule_is_from_tables(rule) || (rule->flags & RULE_SIGNAL_FRAME) ||
	    (place->flags & PLACE_RED_ZONE))
		return false;
	/* In a realigned frame the slot is found through the very register that was popped. */
	if (place->kind == PLACE_AT_REGISTER && place->base == attempt->arch->fp &&
	    slot >= attempt->cfa)
		return true;
	return slot < callee->registers[attempt->arch->sp] &&
	       (place->kind == PLACE_AT_CFA || place->base == attempt->arch->fp) &&
	       !rule_find(rule, attempt->arch->sp);
}

static void restore(struct attempt *attempt, const struct rule *rule, const struct place *place)
{
	uint64_t value, bit = REGISTER_BIT(place->number);
	bool found = locate(attempt, place, &attempt->cfa, &value);

	if (found && is_in_memory(place)) {
		if (is_already_restored(attempt, rule, place, value))
			return;
		found = read_memory(attempt, value, attempt->arch->word_size, &value);
		if (found && place->kind == PLACE_AT_REGISTER)
			value += (uint64_t)place->addend;
	}
	if (found) {
		attempt->caller.registers[place->number] = value;
		attempt->caller.known |= bit;
	} else if (!(place->flags & PLACE_ALSO_LIVE)) {
		attempt->caller.known &= ~bit;
	}
}

static bool has_moved_up(const struct attempt *attempt, const struct rule *rule)
{
	uint8_t sp = attempt->arch->sp;
	uint64_t before = attempt->callee->registers[sp], after = attempt->caller.registers[sp];

	if (!(attempt->caller.known & REGISTER_BIT(sp)))
		return false;
	/* These may lead to another stack. */
	if ((rule->flags & RULE_SIGNAL_FRAME) || rule_find(rule, sp) ||
	    (rule_is_from_tables(rule) && rule->cfa.base != sp && after < before &&
	     !snapshot_range(attempt->cursor->snapshot, after, before - after)))
		return true;
	return after > before || (after == before && !is_in_memory(&rule->return_address) &&
				  !attempt->callee->is_caller);
}

static bool check_site(struct attempt *attempt, const struct rule *rule)
{
	switch (attempt->caller.site.kind) {
	case SITE_UNMAPPED:
		return fail(attempt, rule_is_from_tables(rule) && attempt->caller.pc
					     ? UNSPOOL_STOP_NO_MAPPING
					     : UNSPOOL_STOP_BAD_FRAME);
	case SITE_UNCHECKED:
		return rule->source != SOURCE_ANALYSIS || fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	case SITE_IMPOSSIBLE:
		return fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	default:
		return true;
	}
}

static bool apply(struct attempt *attempt, const struct rule *rule)
{
	const struct unspool_arch *arch = attempt->arch;
	struct cursor *cursor = attempt->cursor;
	struct frame *caller = &attempt->caller;
	uint64_t result;

	*caller = *attempt->callee;
	if (rule_is_root(rule))
		return fail(attempt, UNSPOOL_STOP_WHOLE);
	if ((rule->flags & RULE_ROOT_IN_CHILD) && !attempt->callee->is_caller &&
	    read_register(attempt, arch->system_call_result, &result) && result == 0)
		return fail(attempt, UNSPOOL_STOP_WHOLE);
	if (!evaluate(attempt, &rule->cfa, NULL, &attempt->cfa))
		return false;
	caller->registers[arch->sp] = attempt->cfa;
	for (size_t i = 0; i < rule->saved_count; i++)
		restore(attempt, rule, &rule->saved[i]);
	if (!has_moved_up(attempt, rule))
		return fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	if (!evaluate(attempt, &rule->return_address, &attempt->cfa, &caller->pc))
		return false;

	caller->is_caller = !(rule->flags & RULE_SIGNAL_FRAME);
	caller->distrusts_fp = attempt->callee->site.is_throwing ||
			       (caller->distrusts_fp && !rule_find(rule, arch->fp));
	caller->site =
		site_find(cursor->finder, cursor->snapshot->space, caller->pc, caller->is_caller);
	return check_site(attempt, rule);
}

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

/* Works the frame pointer out from the stack pointer, where the frame has a fixed size. */
static void recover_frame_pointer(struct cursor *cursor, const struct rule *rule)
{
	const struct unspool_arch *arch = cursor->snapshot->space->arch;
	struct frame *frame = &cursor->frame;
	bool is_known = frame->known & REGISTER_BIT(arch->fp);
	const struct rule *analysed;

	if (rule->cfa.kind != PLACE_REGISTER || rule->cfa.base != arch->fp ||
	    !may_analyse(cursor) || (is_known && !frame->distrusts_fp))
		return;
	cursor->missed_register |= !is_known;
	analysed = rule_is_from_tables(rule) ? analysed_rule(cursor) : rule;
	if (analysed && analysed->depth) {
		frame->registers[arch->fp] =
			frame->registers[arch->sp] + (uint64_t)(analysed->depth - rule->cfa.offset);
		frame->known |= REGISTER_BIT(arch->fp);
	}
}

static bool is_return_address(struct attempt *attempt, uint64_t slot)
{
	uint64_t word;

	return read_memory(attempt, slot, attempt->arch->word_size, &word) &&
	       site_find(attempt->cursor->finder, attempt->cursor->snapshot->space, word, true)
			       .kind == SITE_ORDINARY;
}

/* A function that keeps no frame pointer would be skipped, so the frame must prove its own. */
static bool frame_pointer_is_own(struct attempt *attempt)
{
	const struct unspool_space *space = attempt->cursor->snapshot->space;
	uint64_t address = cursor_frame_address(attempt->cursor);
	const struct mapping *mapping = space_find(space, address);
	uint64_t sp = attempt->callee->registers[attempt->arch->sp],
		 word = attempt->arch->word_size;
	uint64_t callee = attempt->caller.site.callee;
	struct unspool_function function = { .size = sizeof(function) };

	if (!mapping)
		return false;
	if (mapping->image)
		return !unspool_image_function(mapping->image, address - mapping->bias,
					       &function) &&
		       callee == function.start + mapping->bias;
	mapping = callee ? space_find(space, callee) : NULL;
	if (mapping && mapping->image)
		return false;
	/* In a prologue, the true return address is still on top of the stack. */
	for (uint64_t slot = sp; !attempt->callee->is_caller && slot <= sp + word; slot += word) {
		if (slot != attempt->cfa - word && is_return_address(attempt, slot))
			return false;
	}
	return true;
}

static bool step_by_frame_pointer(struct attempt *attempt)
{
	struct rule rule;

	rule_init_frame_pointer(&rule, attempt->arch);
	if (!apply(attempt, &rule) || attempt->cfa % attempt->arch->word_size != 0 ||
	    !frame_pointer_is_own(attempt))
		return fail(attempt, UNSPOOL_STOP_NO_RULE);
	/* Where the other registers were saved is not known. */
	attempt->caller.known &= REGISTER_BIT(attempt->arch->sp) | REGISTER_BIT(attempt->arch->fp);
	return true;
}

/* The throw keeps a copy of its true return address among its locals. */
static bool step_out_of_throw(struct attempt *attempt, const struct rule *rule)
{
	uint64_t word = attempt->arch->word_size,
		 slot = attempt->callee->registers[attempt->arch->sp];

	if ((rule->cfa.base != attempt->arch->sp && rule->cfa.base != attempt->arch->fp) ||
	    !apply(attempt, rule))
		return fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	for (uint64_t value; slot < attempt->cfa - word && read_memory(attempt, slot, word, &value);
	     slot += word) {
		if (value == attempt->caller.pc)
			return true;
	}
	return fail(attempt, UNSPOOL_STOP_BAD_FRAME);
}

static bool step_by_rule(struct attempt *attempt, const struct rule *rule)
{
	struct cursor *cursor = attempt->cursor;
	const struct rule *analysed;
	enum unspool_stop stop;

	recover_frame_pointer(cursor, rule);
	if (apply(attempt, rule))
		return true;
	stop = attempt->stop;
	if (stop == UNSPOOL_STOP_WHOLE || stop == UNSPOOL_STOP_SNAPSHOT_ENDED)
		return false;
	/* A return address of 0 is how many fiber libraries end a stack. */
	if (attempt->caller.pc == 0 && attempt->caller.is_caller)
		stop = UNSPOOL_STOP_WHOLE;
	if (!rule_is_from_tables(rule) || !may_analyse(cursor))
		return fail(attempt, stop);

	/* Hand-written tables are often wrong. The code may know better. */
	analysed = analysed_rule(cursor);
	if (analysed && apply(attempt, analysed))
		return true;
	return fail(attempt,
		    analysed && attempt->stop == UNSPOOL_STOP_WHOLE ? attempt->stop : stop);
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
	else if (site->is_throwing)
		stepped = step_out_of_throw(&attempt, site->rule);
	else if (site->rule)
		stepped = step_by_rule(&attempt, site->rule);

	if (!stepped && may_analyse(cursor) && site->kind != SITE_UNMAPPED &&
	    (attempt.stop == UNSPOOL_STOP_NO_RULE ||
	     (site->is_volatile && attempt.stop == UNSPOOL_STOP_BAD_FRAME)))
		stepped = step_by_frame_pointer(&attempt);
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
