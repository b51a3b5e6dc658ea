#include "unwind/sources/cfi/expression.h"

#include <dwarf.h>

#include "unwind/base/reader.h"

#define MAX_DEPTH 64
#define MAX_STEPS 4096

struct evaluation {
	const struct expression_inputs *inputs;
	const uint8_t *start;
	/* Any fault sets its `failed`. */
	struct reader code;
	uint64_t stack[MAX_DEPTH];
	size_t depth;
};

static void push(struct evaluation *state, uint64_t value)
{
	if (state->depth == MAX_DEPTH)
		state->code.failed = true;
	else
		state->stack[state->depth++] = arch_truncate(state->inputs->arch, value);
}

static uint64_t peek(struct evaluation *state, size_t below_top)
{
	if (below_top < state->depth)
		return state->stack[state->depth - 1 - below_top];
	state->code.failed = true;
	return 0;
}

static uint64_t pop(struct evaluation *state)
{
	uint64_t value = peek(state, 0);

	if (state->depth)
		state->depth--;
	return value;
}

static int64_t as_signed(const struct evaluation *state, uint64_t value)
{
	return sign_extend(value, state->inputs->arch->word_size);
}

static void push_register(struct evaluation *state, uint64_t number, uint64_t offset)
{
	uint64_t value = 0;

	if (!state->inputs->read_register(state->inputs->context, number, &value))
		state->code.failed = true;
	push(state, value + offset);
}

static void dereference(struct evaluation *state, size_t size)
{
	uint64_t address = pop(state), value = 0;

	if (state->code.failed || size == 0 || size > state->inputs->arch->word_size ||
	    !state->inputs->read_memory(state->inputs->context, address, size, &value))
		state->code.failed = true;
	push(state, value);
}

static void branch(struct evaluation *state, bool taken)
{
	int64_t distance = reader_signed(&state->code, 2);

	if (!taken)
		return;
	if (distance < state->start - state->code.at || distance > state->code.end - state->code.at)
		state->code.failed = true;
	else
		state->code.at += distance;
}

/* Moves the top entry down by `places`. */
static void sink_top(struct evaluation *state, size_t places)
{
	uint64_t top = peek(state, 0), *target;

	peek(state, places);
	if (state->code.failed)
		return;
	target = &state->stack[state->depth - 1 - places];
	memmove(target + 1, target, places * sizeof(*target));
	*target = top;
}

static uint64_t combine(struct evaluation *state, uint8_t opcode, uint64_t left, uint64_t right)
{
	int64_t signed_left = as_signed(state, left), signed_right = as_signed(state, right);

	switch (opcode) {
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_div:
		if (signed_right == 0)
			break;
		return signed_right == -1 ? -left : (uint64_t)(signed_left / signed_right);
	case DW_OP_mod:
		if (right == 0)
			break;
		return left % right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_shra:
		return (uint64_t)(signed_left >> (right < 64 ? right : 63));
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_lt:
		return signed_left < signed_right;
	case DW_OP_le:
		return signed_left <= signed_right;
	case DW_OP_gt:
		return signed_left > signed_right;
	case DW_OP_ge:
		return signed_left >= signed_right;
	default:
		break;
	}
	state->code.failed = true;
	return 0;
}

static void step(struct evaluation *state)
{
	const struct expression_inputs *inputs = state->inputs;
	struct reader *code = &state->code;
	uint8_t opcode = reader_byte(code);
	uint64_t operand;

	switch (opcode) {
	case DW_OP_nop:
	case DW_OP_stack_value:
		break;
	case DW_OP_lit0 ... DW_OP_lit31:
		push(state, opcode - DW_OP_lit0);
		break;
	case DW_OP_addr:
		push(state, reader_unsigned(code, inputs->arch->word_size) + inputs->bias);
		break;
	case DW_OP_const1u ... DW_OP_const8s:
		/* These come in pairs, unsigned then signed, of doubling size. */
		operand = 1U << ((opcode - DW_OP_const1u) / 2);
		push(state, opcode & 1 ? (uint64_t)reader_signed(code, operand)
				       : reader_unsigned(code, operand));
		break;
	case DW_OP_constu:
	case DW_OP_consts:
		push(state, reader_leb(code, opcode == DW_OP_consts));
		break;
	case DW_OP_reg0 ... DW_OP_reg31:
		push_register(state, opcode - DW_OP_reg0, 0);
		break;
	case DW_OP_regx:
		push_register(state, reader_uleb(code), 0);
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		push_register(state, opcode - DW_OP_breg0, reader_leb(code, true));
		break;
	case DW_OP_bregx:
		operand = reader_uleb(code);
		push_register(state, operand, reader_leb(code, true));
		break;
	case DW_OP_call_frame_cfa:
		if (inputs->cfa)
			push(state, *inputs->cfa);
		else
			code->failed = true;
		break;
	case DW_OP_dup:
	case DW_OP_over:
		push(state, peek(state, opcode == DW_OP_over));
		break;
	case DW_OP_pick:
		push(state, peek(state, reader_byte(code)));
		break;
	case DW_OP_drop:
		pop(state);
		break;
	case DW_OP_swap:
	case DW_OP_rot:
		sink_top(state, opcode == DW_OP_swap ? 1 : 2);
		break;
	case DW_OP_deref:
		dereference(state, inputs->arch->word_size);
		break;
	case DW_OP_deref_size:
		dereference(state, reader_byte(code));
		break;
	case DW_OP_abs:
		operand = pop(state);
		push(state, as_signed(state, operand) < 0 ? -operand : operand);
		break;
	case DW_OP_neg:
		push(state, -pop(state));
		break;
	case DW_OP_not:
		push(state, ~pop(state));
		break;
	case DW_OP_plus_uconst:
		push(state, pop(state) + reader_uleb(code));
		break;
	case DW_OP_skip:
	case DW_OP_bra:
		branch(state, opcode == DW_OP_skip || pop(state));
		break;
	default:
		operand = pop(state);
		push(state, combine(state, opcode, pop(state), operand));
	}
}

bool expression_evaluate(const uint8_t *bytes, size_t size, const struct expression_inputs *inputs,
			 uint64_t *ret)
{
	struct evaluation state = {
		.inputs = inputs,
		.start = bytes,
		.code = reader_over(bytes, size, inputs->arch->big_endian),
	};

	if (inputs->cfa)
		push(&state, *inputs->cfa);
	for (unsigned steps = 0; reader_left(&state.code) && !state.code.failed; steps++) {
		if (steps == MAX_STEPS)
			return false;
		step(&state);
	}
	*ret = pop(&state);
	return !state.code.failed;
}

static bool take_opcode(struct reader *code, uint8_t opcode)
{
	return reader_left(code) && *code->at == opcode && reader_take(code, 1);
}

struct place expression_place(const struct unspool_arch *arch, enum place_kind kind,
			      const uint8_t *bytes, uint32_t size)
{
	struct reader code = reader_over(bytes, size, arch->big_endian);
	struct place simple = { .base = (uint8_t)(reader_byte(&code) - DW_OP_breg0) };
	uint64_t addend = 0;

	simple.offset = reader_sleb(&code);
	simple.kind = kind == PLACE_EXPRESSION ? PLACE_REGISTER : PLACE_AT_REGISTER;
	if (kind == PLACE_EXPRESSION && take_opcode(&code, DW_OP_deref)) {
		simple.kind = PLACE_AT_REGISTER;
		if (take_opcode(&code, DW_OP_plus_uconst))
			addend = reader_uleb(&code);
		simple.addend = (int32_t)addend;
	}
	if (!code.failed && !reader_left(&code) && simple.base < arch->register_count &&
	    addend <= INT32_MAX)
		return simple;
	return (struct place){ .kind = kind, .expression = bytes, .expression_size = size };
}
