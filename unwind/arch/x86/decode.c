/* Turns x86 instructions into neutral operations, with capstone for their operands. */
#include <capstone.h>
#include <stdlib.h>

#include "unwind/arch/x86/retpoline.h"
#include "unwind/base/reader.h"
#include "unwind/base/vector.h"

struct decoder {
	csh capstone;
	cs_insn *decoded;
	uint8_t word;
};

/* The instruction being translated. */
struct translation {
	const cs_insn *decoded;
	const cs_x86_op *operands;
	uint8_t operand_count;
	uint8_t word;
	struct instruction *out;
};

#define LEGACY_REGISTER(name, number)                                       \
	[X86_REG_R##name] = (number) + 1, [X86_REG_E##name] = (number) + 1, \
	[X86_REG_##name] = (number) + 1
#define NUMBERED_REGISTER(name)                                          \
	[X86_REG_##name] = (name) + 1, [X86_REG_##name##D] = (name) + 1, \
	[X86_REG_##name##W] = (name) + 1, [X86_REG_##name##B] = (name) + 1

/* The general register that a capstone register is part of, or NO_REGISTER. */
static uint8_t general_register(unsigned id)
{
	static const uint8_t numbers_plus_one[X86_REG_ENDING] = {
		LEGACY_REGISTER(AX, RAX), [X86_REG_AL] = RAX + 1,   [X86_REG_AH] = RAX + 1,
		LEGACY_REGISTER(DX, RDX), [X86_REG_DL] = RDX + 1,   [X86_REG_DH] = RDX + 1,
		LEGACY_REGISTER(CX, RCX), [X86_REG_CL] = RCX + 1,   [X86_REG_CH] = RCX + 1,
		LEGACY_REGISTER(BX, RBX), [X86_REG_BL] = RBX + 1,   [X86_REG_BH] = RBX + 1,
		LEGACY_REGISTER(SI, RSI), [X86_REG_SIL] = RSI + 1,  LEGACY_REGISTER(DI, RDI),
		[X86_REG_DIL] = RDI + 1,  LEGACY_REGISTER(BP, RBP), [X86_REG_BPL] = RBP + 1,
		LEGACY_REGISTER(SP, RSP), [X86_REG_SPL] = RSP + 1,  NUMBERED_REGISTER(R8),
		NUMBERED_REGISTER(R9),	  NUMBERED_REGISTER(R10),   NUMBERED_REGISTER(R11),
		NUMBERED_REGISTER(R12),	  NUMBERED_REGISTER(R13),   NUMBERED_REGISTER(R14),
		NUMBERED_REGISTER(R15),
	};

	return id < X86_REG_ENDING ? (uint8_t)(numbers_plus_one[id] - 1) : NO_REGISTER;
}

static uint8_t register_of(const cs_x86_op *operand)
{
	return operand->type == X86_OP_REG ? general_register(operand->reg) : NO_REGISTER;
}

/* NO_REGISTER unless the operand is a whole general register, such as rax but not eax. */
static uint8_t word_register_of(const struct translation *in, const cs_x86_op *operand)
{
	return operand->size == in->word ? register_of(operand) : NO_REGISTER;
}

static int64_t immediate(const struct translation *in, const cs_x86_op *operand)
{
	return in->word == 4 ? (int32_t)operand->imm : operand->imm;
}

static void clobber(struct instruction *out, uint8_t number)
{
	if (number != NO_REGISTER)
		out->clobbers |= REGISTER_BIT(number);
}

static void emit(struct instruction *out, struct operation operation)
{
	if (out->operation_count < MAX_OPERATIONS)
		out->operations[out->operation_count++] = operation;
}

static void emit_simple(const struct translation *in, enum operation_kind kind, uint8_t value,
			uint8_t base, int64_t constant)
{
	emit(in->out, (struct operation){ .kind = kind,
					  .value = value,
					  .base = base,
					  .index = NO_REGISTER,
					  .size = in->word,
					  .constant = constant });
}

/* False for an address that the analysis cannot follow, such as one in thread-local storage. */
static bool address_of(const struct translation *in, const cs_x86_op *operand,
		       struct operation *ret)
{
	const x86_op_mem *memory = &operand->mem;

	if (operand->type != X86_OP_MEM || memory->segment == X86_REG_FS ||
	    memory->segment == X86_REG_GS || in->decoded->detail->x86.addr_size != in->word)
		return false;
	*ret = (struct operation){
		.base = general_register(memory->base),
		.index = general_register(memory->index),
		.scale = (uint8_t)memory->scale,
		.size = operand->size,
		.constant = memory->disp,
	};
	if (memory->base == X86_REG_RIP)
		ret->constant = (int64_t)(in->decoded->address + in->decoded->size +
					  (uint64_t)memory->disp);
	return ret->index != NO_REGISTER || memory->index == X86_REG_INVALID;
}

static void emit_store(const struct translation *in, const cs_x86_op *operand, uint8_t value)
{
	struct operation store;

	if (!address_of(in, operand, &store) || store.index != NO_REGISTER)
		return;
	store.kind = OPERATION_STORE;
	store.value = value;
	emit(in->out, store);
}

/* Emits value = operand, if that can be expressed. */
static bool emit_read(const struct translation *in, uint8_t value, const cs_x86_op *operand)
{
	struct operation load;

	if (word_register_of(in, operand) != NO_REGISTER) {
		emit_simple(in, OPERATION_ADD, value, register_of(operand), 0);
	} else if (register_of(operand) != NO_REGISTER) {
		emit_simple(in, OPERATION_WIDEN, value, register_of(operand), 0);
	} else if (operand->type == X86_OP_IMM) {
		emit_simple(in, OPERATION_ADD, value, NO_REGISTER,
			    operand->size < in->word ? (uint32_t)operand->imm
						     : immediate(in, operand));
	} else if (address_of(in, operand, &load)) {
		load.kind = OPERATION_LOAD;
		load.value = value;
		emit(in->out, load);
	} else {
		return false;
	}
	return true;
}

/* Emits operand = value. A value of NO_REGISTER is something unknown. */
static void emit_write(const struct translation *in, const cs_x86_op *operand, uint8_t value)
{
	if (operand->type == X86_OP_MEM)
		emit_store(in, operand, operand->size == in->word ? value : NO_REGISTER);
	else if (word_register_of(in, operand) != NO_REGISTER && value != NO_REGISTER)
		emit_simple(in, OPERATION_ADD, register_of(operand), value, 0);
	else
		clobber(in->out, register_of(operand));
}

static void emit_push(const struct translation *in, uint8_t value, int64_t size)
{
	emit_simple(in, OPERATION_STORE, size == in->word ? value : NO_REGISTER, RSP, -size);
	emit_simple(in, OPERATION_ADD, RSP, RSP, -size);
}

static void emit_pop(const struct translation *in, uint8_t value, int64_t size)
{
	emit_simple(in, OPERATION_LOAD, value, RSP, 0);
	emit_simple(in, OPERATION_ADD, RSP, RSP, size);
}

static int64_t pushed_size(const struct translation *in)
{
	const cs_x86 *detail = &in->decoded->detail->x86;

	return detail->prefix[2] == X86_PREFIX_OPSIZE && !(detail->rex & 8) ? 2 : in->word;
}

/* Each translate_ function that returns false leaves the instruction to translate_as_clobbers. */
static bool translate_move(const struct translation *in)
{
	const cs_x86_op *to = &in->operands[0], *from = &in->operands[1];

	if (to->type == X86_OP_MEM) {
		emit_store(in, to, word_register_of(in, from));
		return true;
	}
	/* musl's clone sets its system call number with: xor %eax, %eax; mov $56, %al */
	if (to->type == X86_OP_REG && to->reg == X86_REG_AL && from->type == X86_OP_IMM) {
		emit_simple(in, OPERATION_SET_BYTE, RAX, RAX, from->imm);
		return true;
	}
	return register_of(to) != NO_REGISTER && to->size >= 4 &&
	       emit_read(in, register_of(to), from);
}

static bool translate_lea(const struct translation *in)
{
	struct operation sum;

	if (word_register_of(in, &in->operands[0]) == NO_REGISTER ||
	    !address_of(in, &in->operands[1], &sum) || (sum.index != NO_REGISTER && sum.scale != 1))
		return false;
	sum.kind = OPERATION_ADD;
	sum.value = register_of(&in->operands[0]);
	emit(in->out, sum);
	return true;
}

static bool translate_arithmetic(const struct translation *in, bool subtract)
{
	const cs_x86_op *amount = &in->operands[1];
	uint8_t value = word_register_of(in, &in->operands[0]);

	if (value == NO_REGISTER)
		return false;
	if (amount->type == X86_OP_IMM) {
		emit_simple(in, OPERATION_ADD, value, value,
			    subtract ? -immediate(in, amount) : immediate(in, amount));
		return true;
	}
	if (!emit_read(in, SCRATCH_REGISTER, amount))
		return false;
	emit(in->out, (struct operation){ .kind = subtract ? OPERATION_SUBTRACT : OPERATION_ADD,
					  .value = value,
					  .base = value,
					  .index = SCRATCH_REGISTER });
	return true;
}

static void translate_compare(const struct translation *in)
{
	const cs_x86_op *left = &in->operands[0], *right = &in->operands[1];

	if (right->type == X86_OP_IMM)
		emit_simple(in, OPERATION_COMPARE, register_of(left), NO_REGISTER, right->imm);
	else if (word_register_of(in, right) != NO_REGISTER)
		emit_simple(in, OPERATION_COMPARE, register_of(left), register_of(right), 0);
}

static bool translate_exchange(const struct translation *in)
{
	const cs_x86_op *first = &in->operands[0], *second = &in->operands[1];

	if (word_register_of(in, second) == NO_REGISTER || !emit_read(in, SCRATCH_REGISTER, first))
		return false;
	emit_write(in, first, register_of(second));
	emit_write(in, second, SCRATCH_REGISTER);
	return true;
}

/* As in xor %eax, %eax and test %rax, %rax. */
static bool has_one_register_twice(const struct translation *in)
{
	return register_of(&in->operands[0]) != NO_REGISTER && in->operands[0].size >= 4 &&
	       in->operands[1].type == X86_OP_REG && in->operands[0].reg == in->operands[1].reg;
}

static bool translate_two_operands(const struct translation *in)
{
	uint8_t first = register_of(&in->operands[0]);

	switch (in->decoded->id) {
	case X86_INS_MOV:
	case X86_INS_MOVABS:
	case X86_INS_MOVSX:
	case X86_INS_MOVSXD:
	case X86_INS_MOVZX:
		in->out->keeps_condition = true;
		return translate_move(in);
	case X86_INS_LEA:
		in->out->keeps_condition = true;
		return translate_lea(in);
	case X86_INS_ADD:
	case X86_INS_SUB:
		return translate_arithmetic(in, in->decoded->id == X86_INS_SUB);
	case X86_INS_XOR:
		if (!has_one_register_twice(in))
			return false;
		emit_simple(in, OPERATION_ADD, first, NO_REGISTER, 0);
		return true;
	case X86_INS_OR:
	case X86_INS_SHL:
		/* Speculative load hardening ors a mask into %rsp, which is 0 on every real path.
		 */
		if (in->decoded->id == X86_INS_OR && first == RSP &&
		    in->operands[1].type == X86_OP_REG)
			return true;
		/* orq $0, (%rsp) and shlq $0, (%rsp) probe or fence, and change no slot. */
		return in->operands[1].type == X86_OP_IMM && in->operands[1].imm == 0 &&
		       in->operands[0].type == X86_OP_MEM;
	case X86_INS_XCHG:
		return translate_exchange(in);
	case X86_INS_CMP:
		translate_compare(in);
		return true;
	case X86_INS_TEST:
		if (has_one_register_twice(in))
			emit_simple(in, OPERATION_COMPARE, first, NO_REGISTER, 0);
		return true;
	case X86_INS_BT:
		return true;
	case X86_INS_ENTER:
		emit_push(in, RBP, in->word);
		emit_simple(in, OPERATION_ADD, RBP, RSP, 0);
		emit_simple(in, OPERATION_ADD, RSP, RSP, -(uint16_t)in->operands[0].imm);
		if (in->operands[1].imm)
			clobber(in->out, RSP);
		return true;
	default:
		return false;
	}
}

static bool translate_other(const struct translation *in)
{
	struct instruction *out = in->out;

	switch (in->decoded->id) {
	case X86_INS_PUSH:
		emit_read(in, SCRATCH_REGISTER, &in->operands[0]);
		/* fall through */
	case X86_INS_PUSHF:
	case X86_INS_PUSHFD:
	case X86_INS_PUSHFQ:
		emit_push(in, SCRATCH_REGISTER, pushed_size(in));
		return true;
	case X86_INS_POP:
		if (word_register_of(in, &in->operands[0]) != NO_REGISTER &&
		    register_of(&in->operands[0]) != RSP) {
			emit_pop(in, register_of(&in->operands[0]), in->word);
		} else {
			emit_pop(in, SCRATCH_REGISTER, pushed_size(in));
			emit_write(in, &in->operands[0], SCRATCH_REGISTER);
		}
		return true;
	case X86_INS_POPF:
	case X86_INS_POPFD:
	case X86_INS_POPFQ:
		emit_simple(in, OPERATION_ADD, RSP, RSP, pushed_size(in));
		return true;
	case X86_INS_LEAVE:
		emit_simple(in, OPERATION_ADD, RSP, RBP, 0);
		emit_pop(in, RBP, in->word);
		return true;
	case X86_INS_JMP:
		emit_read(in, SCRATCH_REGISTER, &in->operands[0]);
		return true;
	case X86_INS_SYSCALL:
		emit_simple(in, OPERATION_SYSTEM_CALL, RAX, RSI, 0);
		out->clobbers = REGISTER_BIT(RCX) | REGISTER_BIT(R11);
		return true;
	case X86_INS_INT:
		emit_simple(in, OPERATION_SYSTEM_CALL, RAX, RCX, 0);
		return true;
	case X86_INS_CDQE: /* Unoptimised code widens a jump table's entry in a second step. */
		return true;
	default:
		return false;
	}
}

static bool only_reads_first_operand(const struct translation *in)
{
	switch (in->decoded->id) {
	case X86_INS_IMUL:
		return in->operand_count == 1;
	case X86_INS_MUL:
	case X86_INS_DIV:
	case X86_INS_IDIV:
	case X86_INS_NOP:
	case X86_INS_PREFETCH:
	case X86_INS_PREFETCHW:
	case X86_INS_PREFETCHNTA:
	case X86_INS_PREFETCHT0:
	case X86_INS_PREFETCHT1:
	case X86_INS_PREFETCHT2:
		return true;
	default:
		return false;
	}
}

/*
 * For any other instruction: whatever it writes becomes unknown. capstone's access flags are
 * incomplete, so the first operand counts as written unless it is known not to be.
 */
static void translate_as_clobbers(const struct translation *in)
{
	const cs_detail *detail = in->decoded->detail;

	for (uint8_t i = 0; i < in->operand_count; i++) {
		if (i == 0 ? !only_reads_first_operand(in) : in->operands[i].access & CS_AC_WRITE)
			emit_write(in, &in->operands[i], NO_REGISTER);
	}
	for (uint8_t i = 0; i < detail->regs_write_count; i++)
		clobber(in->out, general_register(detail->regs_write[i]));
	if (in->decoded->id == X86_INS_CMPXCHG)
		clobber(in->out, RAX);
}

/* `after` is the code that follows the call, at address `end`. */
static void translate_call(const uint8_t *after, size_t size, uint64_t end,
			   const struct translation *in)
{
	static const uint8_t sub_rax_from_rsp[] = { 0x48, 0x29, 0xc4 };
	struct instruction *out = in->out;

	if (out->info.flow == FLOW_CALL && out->info.target == end && size > 0 &&
	    (after[0] & 0xf8) == 0x58) {
		/* call 1f; 1: pop %reg is no real call. It only reads the pc. */
		out->info.flow = FLOW_NEXT;
		emit_push(in, NO_REGISTER, in->word);
		return;
	}
	out->clobbers = X86_CALLER_SAVED;
	/*
	 * A stack probe routine preserves rax, so the frame's size stays known:
	 *
	 *	mov $SIZE, %eax
	 *	call __rust_probestack
	 *	sub %rax, %rsp
	 */
	if (bytes_begin_with(after, size, sub_rax_from_rsp, sizeof(sub_rax_from_rsp)))
		out->clobbers &= ~REGISTER_BIT(RAX);
}

bool x86_decode(void *context, const uint8_t *code, size_t size, uint64_t address,
		struct instruction *ret)
{
	struct decoder *decoder = context;
	struct x86_encoding encoding;
	struct translation in = { .decoded = decoder->decoded, .word = decoder->word, .out = ret };
	uint8_t target;
	size_t length;

	if (!x86_parse(code, size, decoder->word, &encoding))
		return false;
	*ret = (struct instruction){ 0 };
	x86_classify(&encoding, code, address, &ret->info);
	if (decoder->word == 8 && x86_match_thunk(code, size, &ret->info, &target) &&
	    ret->info.flow == FLOW_JUMP_INDIRECT) {
		ret->operations[ret->operation_count++] =
			(struct operation){ .kind = OPERATION_ADD,
					    .value = SCRATCH_REGISTER,
					    .base = target,
					    .index = NO_REGISTER };
		return true;
	}
	length = ret->info.length;
	if (is_call(&ret->info)) {
		translate_call(code + length, size - length, address + length, &in);
		return true;
	}
	if (ret->info.is_padding ||
	    (ret->info.flow != FLOW_NEXT && ret->info.flow != FLOW_JUMP_INDIRECT)) {
		ret->keeps_condition = true;
		if (encoding.map == MAP_ONE_BYTE && encoding.opcode >= 0xe0 &&
		    encoding.opcode <= 0xe2)
			clobber(ret, RCX); /* loop */
		return true;
	}
	if (!cs_disasm_iter(decoder->capstone, &code, &length, &address, decoder->decoded) ||
	    length != 0) {
		x86_translate_undecoded(&encoding, ret);
		return true;
	}
	in.operands = in.decoded->detail->x86.operands;
	in.operand_count = in.decoded->detail->x86.op_count;
	if (!(in.operand_count == 2 ? translate_two_operands(&in) : translate_other(&in)))
		translate_as_clobbers(&in);
	return true;
}

void *x86_decoder_create(uint8_t word)
{
	struct decoder *decoder = calloc(1, sizeof(*decoder));

	if (!decoder || cs_open(CS_ARCH_X86, word == 4 ? CS_MODE_32 : CS_MODE_64,
				&decoder->capstone) != CS_ERR_OK) {
		free(decoder);
		return NULL;
	}
	decoder->word = word;
	cs_option(decoder->capstone, CS_OPT_DETAIL, CS_OPT_ON);
	decoder->decoded = cs_malloc(decoder->capstone);
	if (!decoder->decoded) {
		x86_decoder_destroy(decoder);
		return NULL;
	}
	return decoder;
}

void x86_decoder_destroy(void *context)
{
	struct decoder *decoder = context;

	if (decoder->decoded)
		cs_free(decoder->decoded, 1);
	cs_close(&decoder->capstone);
	free(decoder);
}
