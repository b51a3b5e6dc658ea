#include "unwind/sources/cfi/program.h"

#include <dwarf.h>

#include "unwind/sources/cfi/expression.h"

#define MAX_REMEMBERED 16

/* One row of DWARF's table. */
struct columns {
	struct place cfa;
	struct place return_address;
	/* Registers that are not in this mask keep their values, and their places are not set. */
	uint64_t saved;
	bool has_return_address;
	struct place registers[MAX_SAVED];
};

static void empty_columns(struct columns *columns)
{
	columns->cfa = columns->return_address = (struct place){ 0 };
	columns->saved = 0;
	columns->has_return_address = false;
}

static void copy_columns(struct columns *to, const struct columns *from)
{
	memcpy(to, from, offsetof(struct columns, registers));
	for (uint64_t left = from->saved; left; left &= left - 1)
		to->registers[__builtin_ctzll(left)] = from->registers[__builtin_ctzll(left)];
}

struct machine {
	const struct fde *fde;
	const struct unspool_arch *arch;
	struct cfi_reader program;
	uint64_t address;
	struct columns now;
	/* The row after the CIE's instructions, which DW_CFA_restore goes back to. */
	struct columns initial;
	/* How many states are remembered. */
	size_t depth;
	/* Some row so far saved the exception registers. */
	bool saves_exception_registers;
	/* It stops at the row that holds this address, and sets `row_end`. */
	uint64_t wanted;
	uint64_t row_end;
	uint64_t argument_size;
	/* The outputs, which may be NULL: `profile` and `rules`, or `arguments`. */
	struct profile_builder *profile;
	struct rule_set *rules;
	struct argument_rows *arguments;
};

static bool is_below_stack_pointer(const struct machine *machine, const struct place *place)
{
	const struct place *cfa = &machine->now.cfa;

	return cfa->kind == PLACE_REGISTER && cfa->base == machine->arch->sp &&
	       place->kind == PLACE_AT_CFA && (int64_t)((uint64_t)cfa->offset + place->offset) < 0;
}

static bool make_rule(struct machine *machine, struct rule *rule)
{
	const struct columns *now = &machine->now;

	rule_init(rule, machine->fde->program.table->source);
	if (!now->has_return_address)
		return false;
	/* A root. If _start is written in C, its CFI describes a caller that does not exist. */
	if (now->return_address.kind == PLACE_UNDEFINED ||
	    object_starts_program_at(machine->fde->program.table->object, machine->fde->start))
		return true;
	rule->cfa = now->cfa;
	rule->return_address = now->return_address;
	if (machine->fde->is_signal_frame)
		rule->flags = RULE_SIGNAL_FRAME;
	else if (machine->saves_exception_registers)
		rule->flags = RULE_EH_RETURN;
	for (uint64_t left = now->saved; left; left &= left - 1) {
		uint8_t number = (uint8_t)__builtin_ctzll(left);
		const struct place *place = &now->registers[number];

		/*
		 * Compilers often emit no DW_CFA_restore after a pop. The register is already
		 * restored then, and its old slot is below the stack pointer.
		 */
		if (!is_below_stack_pointer(machine, place) || (place->flags & PLACE_RED_ZONE))
			rule_save(rule, number, *place);
	}
	return rule->cfa.kind != PLACE_UNDEFINED;
}

/* Not inlined, so that a search for one row spends no stack on this rule. */
static __attribute__((noinline)) void add_row(struct machine *machine)
{
	struct rule rule;
	bool has_rule = !machine->program.bytes.failed && make_rule(machine, &rule);

	profile_add_rule(machine->profile, machine->rules, machine->address,
			 has_rule ? &rule : NULL);
}

static void end_row(struct machine *machine)
{
	uint64_t exception_registers = machine->arch->exception_registers;

	machine->saves_exception_registers |=
		exception_registers &&
		(machine->now.saved & exception_registers) == exception_registers;
	if (machine->profile && machine->address < machine->fde->end)
		add_row(machine);
}

static void move_to(struct machine *machine, uint64_t address)
{
	if (address < machine->address || machine->program.bytes.failed) {
		machine->program.bytes.failed = true;
		return;
	}
	end_row(machine);
	if (address > machine->wanted) {
		machine->row_end = address;
		machine->program.bytes.at = machine->program.bytes.end;
	}
	machine->address = address;
}

static void advance(struct machine *machine, uint64_t units)
{
	move_to(machine, machine->address + units * machine->fde->code_alignment);
}

static void set_column(struct machine *machine, uint64_t column, struct place place)
{
	uint8_t number = arch_register(machine->arch, column);

	if (column == machine->fde->return_column) {
		machine->now.return_address = place;
		machine->now.has_return_address = true;
	} else if (number != NO_REGISTER) {
		if (is_below_stack_pointer(machine, &place))
			place.flags = PLACE_RED_ZONE;
		machine->now.registers[number] = place;
		machine->now.saved |= REGISTER_BIT(number);
	}
}

static void set_offset(struct machine *machine, uint64_t column, enum place_kind kind,
		       uint64_t units)
{
	int64_t offset = (int64_t)(units * (uint64_t)machine->fde->data_alignment);

	set_column(machine, column, (struct place){ .kind = kind, .offset = offset });
}

/* DW_CFA_same_value. A return address then stays in its own register, the link register. */
static void keep_column(struct machine *machine, uint64_t column)
{
	uint8_t number = arch_register(machine->arch, column);

	if (column == machine->fde->return_column) {
		machine->now.return_address =
			(struct place){ .kind = PLACE_REGISTER, .base = number };
		machine->now.has_return_address = number < MAX_REGISTERS;
	} else if (number != NO_REGISTER) {
		machine->now.saved &= ~REGISTER_BIT(number);
	}
}

static void restore_column(struct machine *machine, uint64_t column)
{
	const struct columns *initial = &machine->initial;
	uint8_t number = arch_register(machine->arch, column);

	if (column == machine->fde->return_column && initial->has_return_address)
		set_column(machine, column, initial->return_address);
	else if (number != NO_REGISTER && (initial->saved & REGISTER_BIT(number)))
		set_column(machine, column, initial->registers[number]);
	else
		keep_column(machine, column);
}

/* DW_CFA_register */
static void copy_column(struct machine *machine, uint64_t column, uint64_t from)
{
	uint8_t base = arch_register(machine->arch, from);

	set_column(machine, column,
		   base < MAX_REGISTERS ? (struct place){ .kind = PLACE_REGISTER, .base = base }
					: (struct place){ .kind = PLACE_UNDEFINED });
	/*
	 * The return address is in a register that we do not track. That gives no rule, whereas
	 * PLACE_UNDEFINED would mark a root.
	 */
	if (base >= MAX_REGISTERS && column == machine->fde->return_column)
		machine->now.has_return_address = false;
}

static void define_cfa(struct machine *machine, uint64_t base, uint64_t offset)
{
	machine->now.cfa = (struct place){
		.kind = base < machine->arch->register_count ? PLACE_REGISTER : PLACE_UNDEFINED,
		.base = (uint8_t)MIN(base, NO_REGISTER),
		.offset = (int64_t)offset,
	};
}

static struct place read_expression(struct machine *machine, enum place_kind kind)
{
	uint64_t size = reader_uleb(&machine->program.bytes);
	const uint8_t *bytes = reader_take(&machine->program.bytes, size);

	return expression_place(machine->arch, kind, bytes, bytes ? (uint32_t)size : 0);
}

/* Instructions whose first operand is a register's column. */
static void run_column_instruction(struct machine *machine, uint8_t opcode)
{
	struct reader *bytes = &machine->program.bytes;
	uint64_t column = reader_uleb(bytes);

	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set_offset(machine, column, PLACE_AT_CFA,
			   reader_leb(bytes, opcode == DW_CFA_offset_extended_sf));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		set_offset(machine, column, PLACE_AT_CFA, -reader_uleb(bytes));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		set_offset(machine, column, PLACE_CFA,
			   reader_leb(bytes, opcode == DW_CFA_val_offset_sf));
		break;
	case DW_CFA_restore_extended:
		restore_column(machine, column);
		break;
	case DW_CFA_undefined:
		set_column(machine, column, (struct place){ .kind = PLACE_UNDEFINED });
		break;
	case DW_CFA_same_value:
		keep_column(machine, column);
		break;
	case DW_CFA_register:
		copy_column(machine, column, reader_uleb(bytes));
		break;
	case DW_CFA_expression:
		set_column(machine, column, read_expression(machine, PLACE_AT_EXPRESSION));
		break;
	case DW_CFA_val_expression:
		set_column(machine, column, read_expression(machine, PLACE_EXPRESSION));
		break;
	default:
		bytes->failed = true;
	}
}

/*
 * The CFA's last register and offset. After DW_CFA_def_cfa_expression, DW_CFA_def_cfa_register or
 * DW_CFA_def_cfa_offset may set one of them and rely on the other's old value.
 */
struct cfa_operands {
	uint64_t base;
	uint64_t offset;
};

static void run_cfa_instruction(struct machine *machine, uint8_t opcode,
				struct cfa_operands *operands)
{
	struct reader *bytes = &machine->program.bytes;

	if (machine->now.cfa.kind == PLACE_REGISTER)
		*operands = (struct cfa_operands){ machine->now.cfa.base, machine->now.cfa.offset };
	if (opcode == DW_CFA_def_cfa_expression) {
		machine->now.cfa = read_expression(machine, PLACE_EXPRESSION);
		return;
	}
	if (opcode != DW_CFA_def_cfa_offset && opcode != DW_CFA_def_cfa_offset_sf)
		operands->base = reader_uleb(bytes);
	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
		operands->offset = reader_uleb(bytes);
	else if (opcode != DW_CFA_def_cfa_register)
		operands->offset = reader_leb(bytes, true) * (uint64_t)machine->fde->data_alignment;
	define_cfa(machine, operands->base, operands->offset);
}

static void note_argument_size(struct machine *machine, uint64_t size)
{
	machine->argument_size = size;
	if (machine->arguments && !vector_push(&machine->arguments->rows,
					       (struct argument_row){ machine->address, size }))
		machine->program.bytes.failed = true;
}

/*
 * Most of a long program is epilogues, each between DW_CFA_remember_state and DW_CFA_restore_state.
 * One that ends before the wanted row has no effect on it but to advance.
 */
static bool skip_epilogue(struct machine *machine)
{
	struct reader *bytes = &machine->program.bytes;
	const uint8_t *at = bytes->at;
	uint64_t units = 0, address;

	if (machine->wanted == UINT64_MAX)
		return false;
	for (; bytes->end - at > 1 && *at != DW_CFA_restore_state; at++) {
		if (*at == DW_CFA_def_cfa_offset && at[1] < 0x80)
			at++;
		else if ((*at & 0xc0) == DW_CFA_advance_loc)
			units += *at & 0x3f;
		else if ((*at & 0xc0) != DW_CFA_restore)
			return false;
	}
	address = machine->address + units * machine->fde->code_alignment;
	if (at == bytes->end || *at != DW_CFA_restore_state || address < machine->address ||
	    address > machine->wanted)
		return false;
	end_row(machine);
	machine->address = address;
	bytes->at = at + 1;
	return true;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_REMEMBERED bounds it. */
static bool run_until_restore(struct machine *machine, struct cfa_operands *cfa_operands);

/*
 * Runs from DW_CFA_remember_state to its DW_CFA_restore_state. Only the columns in use are kept, as
 * a signal handler's stack has no room for whole rows.
 */
static __attribute__((noinline)) void run_remembering(struct machine *machine,
						      struct cfa_operands *cfa_operands)
{
	struct columns *now = &machine->now;
	uint8_t head[offsetof(struct columns, registers)];
	struct place places[__builtin_popcountll(now->saved) + 1];
	uint64_t saved = now->saved;
	size_t count = 0;

	memcpy(head, now, sizeof(head));
	for (uint64_t left = saved; left; left &= left - 1)
		places[count++] = now->registers[__builtin_ctzll(left)];
	machine->depth++;
	if (run_until_restore(machine, cfa_operands)) {
		memcpy(now, head, sizeof(head));
		for (size_t i = 0; i < count; i++, saved &= saved - 1)
			now->registers[__builtin_ctzll(saved)] = places[i];
	}
	machine->depth--;
}

static void run_instruction(struct machine *machine, struct cfa_operands *cfa_operands)
{
	struct reader *bytes = &machine->program.bytes;
	uint8_t opcode = reader_byte(bytes), operand = opcode & 0x3f;

	switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
	case DW_CFA_nop:
	case DW_CFA_GNU_window_save:
		break;
	case DW_CFA_advance_loc:
		advance(machine, operand);
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance(machine, reader_unsigned(bytes, 1U << (opcode - DW_CFA_advance_loc1)));
		break;
	case DW_CFA_MIPS_advance_loc8:
		advance(machine, reader_unsigned(bytes, 8));
		break;
	case DW_CFA_set_loc:
		move_to(machine,
			cfi_read_pointer(&machine->program, machine->fde->pointer_encoding));
		break;
	case DW_CFA_offset:
		set_offset(machine, operand, PLACE_AT_CFA, reader_uleb(bytes));
		break;
	case DW_CFA_restore:
		restore_column(machine, operand);
		break;
	case DW_CFA_remember_state:
		if (machine->depth == MAX_REMEMBERED)
			bytes->failed = true;
		else if (!skip_epilogue(machine))
			run_remembering(machine, cfa_operands);
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
	case DW_CFA_def_cfa_expression:
		run_cfa_instruction(machine, opcode, cfa_operands);
		break;
	case DW_CFA_GNU_args_size:
		note_argument_size(machine, reader_uleb(bytes));
		break;
	default:
		run_column_instruction(machine, opcode);
	}
}

/* Returns whether it stopped at a DW_CFA_restore_state, and not at the program's end. */
static __attribute__((flatten, noinline)) bool run_until_restore(struct machine *machine,
								 struct cfa_operands *cfa_operands)
{
	struct reader *bytes = &machine->program.bytes;

	while (reader_left(bytes) && !bytes->failed) {
		if (*bytes->at == DW_CFA_restore_state)
			return reader_take(bytes, 1);
		run_instruction(machine, cfa_operands);
	}
	return false;
}
/* NOLINTEND(misc-no-recursion) */

/* Member by member, to spare clearing the columns. */
static void machine_init(struct machine *machine, const struct fde *fde)
{
	machine->fde = fde;
	machine->arch = fde->program.table->object->arch;
	machine->address = fde->start;
	empty_columns(&machine->now);
	empty_columns(&machine->initial);
	machine->depth = machine->argument_size = 0;
	machine->saves_exception_registers = false;
	machine->wanted = UINT64_MAX;
	machine->row_end = fde->end;
	machine->profile = NULL;
	machine->arguments = NULL;
	keep_column(machine, fde->return_column);
}

static void run(struct machine *machine)
{
	struct cfa_operands cfa_operands = { .base = NO_REGISTER };
	struct reader *bytes = &machine->program.bytes;

	machine->program = machine->fde->initial_program;
	if (run_until_restore(machine, &cfa_operands))
		bytes->failed = true;
	copy_columns(&machine->initial, &machine->now);
	if (!bytes->failed && machine->address <= machine->wanted)
		machine->program = machine->fde->program;
	if (run_until_restore(machine, &cfa_operands))
		bytes->failed = true;
	end_row(machine);
}

struct profile *cfi_build_profile(const struct fde *fde, struct rule_set *rules)
{
	struct profile_builder builder = { 0 };
	struct machine machine;

	machine_init(&machine, fde);
	machine.profile = &builder;
	machine.rules = rules;
	run(&machine);
	return profile_finish(&builder, fde->start, fde->end);
}

bool cfi_rule_at(const struct fde *fde, uint64_t address, struct rule *ret, uint64_t *end_ret)
{
	struct machine machine;

	machine_init(&machine, fde);
	machine.wanted = address;
	run(&machine);
	*end_ret = MIN(machine.row_end, fde->end);
	return !machine.program.bytes.failed && make_rule(&machine, ret);
}

void cfi_read_argument_rows(const struct fde *fde, struct argument_rows *ret)
{
	struct machine machine;

	machine_init(&machine, fde);
	machine.arguments = ret;
	run(&machine);
}

uint64_t cfi_argument_size_at(const struct fde *fde, uint64_t address)
{
	struct machine machine;

	machine_init(&machine, fde);
	machine.wanted = address;
	run(&machine);
	return machine.argument_size;
}
