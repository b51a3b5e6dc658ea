#include "unwind/sources/analysis/state.h"

#include <string.h>

#include "unwind/base/vector.h"

/* No frame is this large. The limit also keeps sums of offsets from overflowing. */
#define MAX_OFFSET (INT64_C(1) << 30)

static const struct value unknown;

static struct value constant(int64_t number)
{
	return (struct value){ .kind = VALUE_CONSTANT, .offset = number };
}

static void init_registers(struct state *state, const struct unspool_arch *arch, uint64_t tracked)
{
	memset(state, 0, sizeof(*state));
	for (uint8_t number = 0; number < arch->register_count; number++) {
		if (tracked & REGISTER_BIT(number))
			state->registers[number] = value_relative(BASE_INITIAL + number, 0);
	}
}

void state_init_entry(struct state *state, const struct unspool_arch *arch, int32_t extra)
{
	init_registers(state, arch, arch->callee_saved);
	state->registers[arch->sp] = value_relative(BASE_CFA, -arch->call_push - extra);
	if (arch->link != NO_REGISTER) {
		state->registers[arch->link] = value_relative(BASE_RETURN_ADDRESS, 0);
		return;
	}
	state->slots[state->slot_count++] = (struct slot){
		.address = value_relative(BASE_CFA, -arch->call_push),
		.content = value_relative(BASE_RETURN_ADDRESS, 0),
	};
}

void state_init_middle(struct state *state, const struct unspool_arch *arch)
{
	init_registers(state, arch, UINT64_MAX);
	state->from_middle = true;
}

static struct value operand(const struct state *state, uint8_t number)
{
	return number == NO_REGISTER ? constant(0) : state->registers[number];
}

static struct value add_constant(struct value value, int64_t amount)
{
	int64_t sum = (int64_t)((uint64_t)value.offset + (uint64_t)amount);

	if (amount == 0)
		return value;
	if (value.kind == VALUE_CONSTANT)
		return constant(sum);
	if (value.kind == VALUE_RELATIVE && sum > -MAX_OFFSET && sum < MAX_OFFSET)
		return value_relative(value.base, sum);
	if (value.kind == VALUE_TABLE_ENTRY) {
		value.base = (int32_t)((uint32_t)value.base + (uint32_t)amount);
		return value;
	}
	return unknown;
}

static struct value add(struct value a, struct value b)
{
	if (b.kind == VALUE_CONSTANT)
		return add_constant(a, b.offset);
	return a.kind == VALUE_CONSTANT ? add_constant(b, a.offset) : unknown;
}

/* In a pass from mid-function, any register may point into the stack. */
static bool is_stack_address(const struct state *state, struct value value)
{
	return value.kind == VALUE_RELATIVE &&
	       (value.base == BASE_CFA || value.base >= BASE_ANCHOR || state->from_middle);
}

/* Whether it is the return address, or what a register held at entry. */
static bool is_callers_value(struct value value)
{
	return value.kind == VALUE_RELATIVE && value.base >= BASE_RETURN_ADDRESS &&
	       value.base < BASE_ANCHOR && value.offset == 0;
}

/*
 * On i386, position-independent jump tables are relative to the GOT. A function computes that
 * address once, and may spill it.
 */
static bool may_be_table_base(const struct unspool_arch *arch, struct value value)
{
	return arch->word_size == 4 && value.kind == VALUE_CONSTANT && value.offset > UINT16_MAX &&
	       value.offset < INT32_MAX;
}

static void drop_slot(struct state *state, size_t index)
{
	memmove(&state->slots[index], &state->slots[index + 1],
		(--state->slot_count - index) * sizeof(struct slot));
}

static void drop_slots_between(struct state *state, int32_t base, int64_t low, int64_t high)
{
	for (size_t i = state->slot_count; i-- > 0;) {
		struct value address = state->slots[i].address;

		if (address.base == base && address.offset >= low && address.offset < high)
			drop_slot(state, i);
	}
}

/* Forgets the slots that are overwritten, and tracks the new one only if a rule may need it. */
static void store(struct state *state, const struct unspool_arch *arch, struct value address,
		  struct value content, size_t size)
{
	if (!is_stack_address(state, address))
		return;
	drop_slots_between(state, address.base, address.offset - arch->word_size + 1,
			   address.offset + (int64_t)size);
	if (!is_callers_value(content) && !is_stack_address(state, content) &&
	    content.kind != VALUE_LOADED && !may_be_table_base(arch, content))
		return;
	/*
	 * When full, drop the newest slot that holds nothing of the caller's. Most such slots are
	 * spilled pointers to locals, which seldom matter.
	 */
	for (size_t i = state->slot_count; state->slot_count == MAX_SLOTS && i-- > 0;) {
		if (!is_callers_value(state->slots[i].content))
			drop_slot(state, i);
	}
	if (state->slot_count < MAX_SLOTS)
		state->slots[state->slot_count++] = (struct slot){ address, content };
}

static bool is_checked(const struct state *state, uint8_t number)
{
	return number != NO_REGISTER && (state->checked_indexes & REGISTER_BIT(number));
}

/*
 * Whether the result is still a bounds-checked index: a move or extension of one, or a load after
 * the check was made in memory.
 */
static bool copies_checked_index(const struct state *state, const struct operation *operation)
{
	if (operation->index != NO_REGISTER)
		return false;
	if (operation->kind == OPERATION_LOAD)
		return is_checked(state, SCRATCH_REGISTER);
	return (operation->kind == OPERATION_ADD || operation->kind == OPERATION_WIDEN) &&
	       operation->constant == 0 && is_checked(state, operation->base);
}

/*
 * An indexed load from a constant address may read a jump table:
 *
 *	jmp *TABLE(,%rax,8)
 *	movslq (%rdx,%rax,4), %rax    with the table's address in rdx
 *	mov (%rdx,%rax), %eax         unoptimised: one is the table, the other a scaled index
 *	ldrb w1, [x1, w0, uxtw]       on AArch64, where entries may be as short as a byte
 */
static struct value load_from_table(const struct state *state, const struct unspool_arch *arch,
				    const struct operation *operation)
{
	struct value table = operand(state, operation->base);
	struct value index = operand(state, operation->index);

	if (operation->scale == 1 && table.kind != VALUE_CONSTANT)
		table = index;
	else if (operation->scale != operation->size &&
		 (operation->scale != 1 || index.kind == VALUE_CONSTANT))
		return unknown;
	if (table.kind != VALUE_CONSTANT || (operation->size < 4 && arch->call_push))
		return unknown;
	table = add_constant(table, operation->constant);
	return (struct value){ .kind = VALUE_TABLE_ENTRY,
			       .offset = table.offset,
			       .base = (int32_t) - (uint32_t)table.offset,
			       .entry_size = operation->size,
			       .entry_count = is_checked(state, operation->index)
						      ? state->index_limit
						      : 0 };
}

static struct value load(const struct state *state, const struct unspool_arch *arch,
			 const struct operation *operation)
{
	struct value address = add_constant(operand(state, operation->base), operation->constant);

	if (operation->index != NO_REGISTER)
		return load_from_table(state, arch, operation);
	if (operation->size != arch->word_size || !is_stack_address(state, address))
		return unknown;
	for (size_t i = 0; i < state->slot_count; i++) {
		if (value_equal(state->slots[i].address, address))
			return state->slots[i].content;
	}
	address.kind = VALUE_LOADED;
	return state->from_middle ? address : unknown;
}

/* Only an entry of a jump table is followed through this, and only before its base is added. */
static struct value scale_entry(struct value entry, const struct operation *operation)
{
	if (entry.kind != VALUE_TABLE_ENTRY || (uint32_t)entry.offset + (uint32_t)entry.base ||
	    entry.entry_shift || (operation->size && operation->size != entry.entry_size))
		return unknown;
	entry.entry_shift = (uint8_t)operation->constant;
	entry.is_entry_unsigned = !operation->size;
	return entry;
}

static struct value system_call_result(const struct unspool_arch *arch, struct value number,
				       struct value second_argument)
{
	/* With no new stack, clone is fork, and the child keeps its callers. */
	bool starts_thread = value_equal(number, constant(arch->clone_calls[1])) ||
			     (value_equal(number, constant(arch->clone_calls[0])) &&
			      !value_equal(second_argument, constant(0)));

	return starts_thread ? (struct value){ .kind = VALUE_CLONE_RESULT } : unknown;
}

static void apply_operation(struct state *state, const struct unspool_arch *arch,
			    const struct operation *operation, struct comparison *comparison)
{
	struct value base = operand(state, operation->base);
	struct value index = operand(state, operation->index);
	struct value sum = add_constant(base, operation->constant);
	struct value value =
		operation->value == NO_REGISTER ? unknown : state->registers[operation->value];

	switch (operation->kind) {
	case OPERATION_STORE:
		store(state, arch, sum, value, operation->size);
		return;
	case OPERATION_COMPARE:
		*comparison = (struct comparison){ value, sum, operation->value, operation->base };
		return;
	case OPERATION_ADD:
		value = add(sum, index);
		break;
	case OPERATION_SUBTRACT:
		value = index.kind == VALUE_CONSTANT
				? add_constant(base, (int64_t) - (uint64_t)index.offset)
				: unknown;
		break;
	case OPERATION_WIDEN:
		value = unknown;
		break;
	case OPERATION_SCALE:
		value = scale_entry(base, operation);
		break;
	case OPERATION_SET_BYTE:
		value = base.kind == VALUE_CONSTANT
				? constant((base.offset & ~0xff) | (uint8_t)operation->constant)
				: unknown;
		break;
	case OPERATION_LOAD:
		value = load(state, arch, operation);
		break;
	default:
		value = system_call_result(arch, value, base);
	}
	if (operation->value == NO_REGISTER)
		return;
	if (operation->value == arch->sp &&
	    (operation->base != arch->sp || operation->kind == OPERATION_LOAD))
		state->has_loaded_sp = !is_stack_address(state, value);
	state->registers[operation->value] = value;
	if (copies_checked_index(state, operation))
		state->checked_indexes |= REGISTER_BIT(operation->value);
	else
		state->checked_indexes &= ~REGISTER_BIT(operation->value);
	if (operation->value == comparison->left_register ||
	    operation->value == comparison->right_register)
		*comparison = NO_COMPARISON;
}

/*
 * Bases the stack pointer on `anchor`. In a loop, values that are relative to the same anchor are
 * from the previous iteration, and must be forgotten.
 */
static void set_anchor(struct state *state, const struct unspool_arch *arch, int32_t anchor)
{
	for (uint8_t number = 0; number < arch->register_count; number++) {
		if (value_is_from(state->registers[number], anchor))
			state->registers[number] = unknown;
	}
	for (size_t i = state->slot_count; i-- > 0;) {
		if (state->slots[i].address.base == anchor ||
		    value_is_from(state->slots[i].content, anchor))
			drop_slot(state, i);
	}
	state->registers[arch->sp] = value_relative(anchor, 0);
}

static bool is_back_in_register(const struct state *state, const struct unspool_arch *arch,
				struct value content)
{
	uint8_t home = content.base == BASE_RETURN_ADDRESS ? arch->link
							   : (uint8_t)(content.base - BASE_INITIAL);

	return is_callers_value(content) && home != NO_REGISTER &&
	       value_equal(state->registers[home], content);
}

/*
 * Forgets saved registers that the epilogue has restored and popped. A slot whose value is not back
 * in its register stays, as it may be the only copy.
 */
static void drop_popped_slots(struct state *state, const struct unspool_arch *arch,
			      struct value old_sp, struct value new_sp)
{
	for (size_t i = state->slot_count; i-- > 0;) {
		const struct slot *slot = &state->slots[i];
		bool is_left_behind = slot->address.base == new_sp.base
					      ? slot->address.offset < new_sp.offset
					      : slot->address.base == old_sp.base;

		if (is_left_behind && is_back_in_register(state, arch, slot->content))
			drop_slot(state, i);
	}
}

void state_apply(struct state *state, const struct unspool_arch *arch,
		 const struct instruction *instruction, int32_t anchor,
		 struct comparison *comparison)
{
	struct value old_sp = state->registers[arch->sp], *sp = &state->registers[arch->sp];

	if (!instruction->keeps_condition)
		*comparison = NO_COMPARISON;
	state->registers[SCRATCH_REGISTER] = unknown;
	for (uint8_t i = 0; i < instruction->operation_count; i++)
		apply_operation(state, arch, &instruction->operations[i], comparison);
	for (uint64_t left = instruction->clobbers; left; left &= left - 1)
		state->registers[__builtin_ctzll(left)] = unknown;
	state->checked_indexes &= ~instruction->clobbers;

	if (!is_stack_address(state, *sp))
		set_anchor(state, arch, anchor);
	else if (sp->base != old_sp.base || sp->offset > old_sp.offset)
		drop_popped_slots(state, arch, old_sp, *sp);
	state->had_frame |= sp->base != BASE_CFA || sp->offset < -arch->call_push;
	/* The callee overwrites whatever is below the stack pointer. */
	if (is_call(&instruction->info))
		drop_slots_between(state, sp->base, INT64_MIN, sp->offset);
}

static void assume_equal(struct state *state, const struct unspool_arch *arch,
			 const struct comparison *comparison)
{
	struct value other = unknown;

	/*
	 * The end of a stack-probe loop makes the stack pointer known again:
	 *
	 *	    lea -SIZE(%rsp), %r11
	 *	1:  sub $4096, %rsp
	 *	    orq $0, (%rsp)
	 *	    cmp %r11, %rsp
	 *	    jne 1b
	 */
	if (comparison->left_register == arch->sp)
		other = comparison->right;
	else if (comparison->right_register == arch->sp)
		other = comparison->left;
	if (is_stack_address(state, other))
		state->registers[arch->sp] = other;

	if (comparison->left.kind == VALUE_CLONE_RESULT &&
	    value_equal(comparison->right, constant(0)))
		state->is_root = true;
}

void state_assume(struct state *state, const struct unspool_arch *arch,
		  const struct comparison *comparison, enum condition condition, bool taken)
{
	int64_t bound = comparison->right.offset;

	state->index_limit = 0;
	state->checked_indexes = 0;
	if (condition == (taken ? CONDITION_EQUAL : CONDITION_NOT_EQUAL))
		assume_equal(state, arch, comparison);
	if (comparison->right.kind != VALUE_CONSTANT || bound < 0 || bound >= UINT16_MAX)
		return;
	if (condition == (taken ? CONDITION_BELOW_OR_EQUAL : CONDITION_ABOVE))
		state->index_limit = (uint16_t)(bound + 1);
	else if (condition == (taken ? CONDITION_BELOW : CONDITION_ABOVE_OR_EQUAL))
		state->index_limit = (uint16_t)bound;
	if (state->index_limit)
		state->checked_indexes =
			REGISTER_BIT(MIN(comparison->left_register, SCRATCH_REGISTER));
}

static bool has_slot(const struct state *state, const struct slot *slot)
{
	for (size_t i = 0; i < state->slot_count; i++) {
		if (memcmp(&state->slots[i], slot, sizeof(*slot)) == 0)
			return true;
	}
	return false;
}

bool state_meet(struct state *state, const struct state *other, const struct unspool_arch *arch,
		int32_t anchor)
{
	bool changed = false;

	for (uint8_t number = 0; number < arch->register_count; number++) {
		struct value *value = &state->registers[number];
		struct value merged = number == arch->sp ? value_relative(anchor, 0) : unknown;

		if (!value_equal(*value, other->registers[number]) &&
		    !value_equal(*value, merged)) {
			*value = merged;
			changed = true;
		}
	}
	for (size_t i = state->slot_count; i-- > 0;) {
		if (!has_slot(other, &state->slots[i])) {
			drop_slot(state, i);
			changed = true;
		}
	}
	if (state->is_root && !other->is_root) {
		state->is_root = false;
		changed = true;
	}
	state->checked_indexes &= other->checked_indexes;
	state->index_limit = MAX(state->index_limit, other->index_limit);
	if (state->last_call != other->last_call)
		state->last_call = 0;
	return changed;
}

int32_t state_depth(const struct state *state, const struct unspool_arch *arch)
{
	struct value sp = state->registers[arch->sp];

	return sp.base == BASE_CFA && !state->is_root ? (int32_t)-sp.offset : DEPTH_UNKNOWN;
}

bool state_is_restored(const struct state *state, const struct unspool_arch *arch)
{
	for (uint64_t left = arch->callee_saved; left; left &= left - 1) {
		int number = __builtin_ctzll(left);

		if (!value_equal(state->registers[number],
				 value_relative(BASE_INITIAL + number, 0)))
			return false;
	}
	return true;
}
