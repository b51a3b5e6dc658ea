/*
 * Turns AArch64 instructions into neutral operations. It goes by their fixed fields, as capstone 4
 * knows nothing of pointer authentication, atomics or SVE.
 */
#include "unwind/arch/aarch64.h"
#include "unwind/base/reader.h"

#define NOP 0xd503201f
#define SYSTEM_CALL_NUMBER 8
#define ZERO_OR_SP 31

#define FIELD(word, low, width) ((word) >> (low) & ((1U << (width)) - 1))
#define MATCHES(word, mask, value) (((word) & (mask)) == (value))

static int64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
	return (int64_t)((uint64_t)word << (64 - low - width)) >> (64 - width);
}

/* The register in the 5-bit field at `low`, for operands where 31 means xzr and not sp. */
static uint8_t register_or_zero(uint32_t word, unsigned low)
{
	return FIELD(word, low, 5) == ZERO_OR_SP ? NO_REGISTER : FIELD(word, low, 5);
}

/* For the instructions with which prologues and epilogues move sp, and reload x29. */
static void scan_frame(uint32_t word, struct instruction_info *ret)
{
	bool is_from_sp = FIELD(word, 5, 5) == AARCH64_SP,
	     is_to_sp = FIELD(word, 0, 5) == AARCH64_SP;
	int64_t added = 0;

	if (MATCHES(word, 0xbf800000, 0x91000000) && is_to_sp) { /* add, sub, mov */
		ret->loads_stack_pointer = !is_from_sp;
		added = (int64_t)FIELD(word, 10, 12) << 12 * FIELD(word, 22, 1);
		added *= FIELD(word, 30, 1) ? -1 : 1;
	} else if (MATCHES(word, 0x3a800000, 0x28800000)) { /* ldp or stp that moves its base */
		added = signed_field(word, 15, 7) *
			(4 << (FIELD(word, 26, 1) ? FIELD(word, 30, 2) : word >> 31));
	} else if (MATCHES(word, 0x3b200400, 0x38000400)) { /* likewise ldr or str */
		added = signed_field(word, 12, 9);
	}
	if (is_from_sp && added > INT16_MIN && added <= INT16_MAX)
		ret->stack_growth = (int16_t)-added;
	ret->pops_frame_pointer = is_from_sp && MATCHES(word, 0xfe40001f, 0xa840001d);
}

bool aarch64_scan(const uint8_t *code, size_t size, uint64_t address, struct instruction_info *ret)
{
	static const uint8_t conditions[16] = {
		CONDITION_EQUAL, CONDITION_NOT_EQUAL,	CONDITION_ABOVE_OR_EQUAL,
		CONDITION_BELOW, [8] = CONDITION_ABOVE, CONDITION_BELOW_OR_EQUAL
	};
	static const uint8_t by_register[] = { FLOW_JUMP_INDIRECT, FLOW_CALL_INDIRECT, FLOW_RETURN,
					       FLOW_TRAP };
	uint32_t word = size < 4 ? 0 : (uint32_t)load_unsigned(code, 4, false);
	int64_t distance = signed_field(word, 5, 19);

	*ret = (struct instruction_info){ .length = 4, .flow = FLOW_BRANCH };
	/* b and bl, then b.cond */
	if (MATCHES(word, 0x7c000000, 0x14000000)) {
		ret->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		distance = signed_field(word, 0, 26);
	} else if (MATCHES(word, 0xff000000, 0x54000000)) {
		ret->condition = conditions[word & 15];
	} else if (MATCHES(word, 0x7e000000, 0x34000000)) { /* cbz, cbnz */
		ret->condition = FIELD(word, 24, 1) ? CONDITION_NOT_EQUAL : CONDITION_EQUAL;
	} else if (MATCHES(word, 0x7e000000, 0x36000000)) { /* tbz, tbnz */
		distance = signed_field(word, 5, 14);
	} else {
		ret->is_padding = word == NOP || word == 0;
		scan_frame(word, ret);
		/* br, blr, ret */
		if (MATCHES(word, 0xfe000000, 0xd6000000))
			ret->flow = by_register[FIELD(word, 21, 2)];
		else /* udf, brk, hlt */
			ret->flow = word < 0x10000 || MATCHES(word, 0xff800003, 0xd4000000)
					    ? FLOW_TRAP
					    : FLOW_NEXT;
		return size >= 4;
	}
	ret->target = address + (uint64_t)distance * 4;
	return true;
}

static void clobber(struct instruction *out, uint8_t number)
{
	if (number != NO_REGISTER)
		out->clobbers |= REGISTER_BIT(number);
}

/* A result that goes to xzr is dropped. */
static void emit(struct instruction *out, enum operation_kind kind, uint8_t value, uint8_t base,
		 uint8_t index, int64_t constant, unsigned size)
{
	if (value != NO_REGISTER || kind == OPERATION_STORE)
		out->operations[out->operation_count++] =
			(struct operation){ constant, kind, value, base, index, 1, (uint8_t)size };
}

static void emit_add(struct instruction *out, uint8_t value, uint8_t base, int64_t constant)
{
	emit(out, OPERATION_ADD, value, base, NO_REGISTER, constant, 8);
}

/* The group "data processing, immediate". */
static void decode_immediate(uint32_t word, uint64_t address, struct instruction *out)
{
	bool is_64_bit = word >> 31, sets_flags = FIELD(word, 29, 1);
	uint8_t to = register_or_zero(word, 0), from = FIELD(word, 5, 5);
	int64_t amount;

	if (MATCHES(word, 0x1f000000, 0x10000000)) { /* adr, adrp */
		amount = signed_field(word, 5, 19) * 4 + FIELD(word, 29, 2);
		emit_add(out, to, NO_REGISTER,
			 (int64_t)(is_64_bit ? (address & ~UINT64_C(4095)) + (uint64_t)amount * 4096
					     : address + (uint64_t)amount));
	} else if (MATCHES(word, 0x1f800000, 0x11000000)) { /* add, sub, cmp */
		amount = FIELD(word, 10, 12) << 12 * FIELD(word, 22, 1);
		out->keeps_condition = !sets_flags;
		if (sets_flags && to == NO_REGISTER && FIELD(word, 30, 1))
			emit(out, OPERATION_COMPARE, from, NO_REGISTER, NO_REGISTER, amount, 8);
		else if (is_64_bit)
			emit_add(out, sets_flags ? to : FIELD(word, 0, 5), from,
				 FIELD(word, 30, 1) ? -amount : amount);
		else
			clobber(out, to);
	} else if (MATCHES(word, 0x5f800000, 0x52800000) &&
		   FIELD(word, 21, 2) < 2) { /* movz, and movk after it */
		emit_add(out, to, FIELD(word, 29, 1) ? to : NO_REGISTER,
			 (int64_t)FIELD(word, 5, 16) << 16 * FIELD(word, 21, 2));
	} else if (MATCHES(word, 0xffe00000, 0x92800000)) { /* movn */
		emit_add(out, to, NO_REGISTER, -1 - (int64_t)FIELD(word, 5, 16));
	} else if (MATCHES(word, 0x1f800000, 0x12000000)) { /* and, orr, eor */
		out->keeps_condition = FIELD(word, 29, 2) != 3;
		clobber(out, out->keeps_condition ? FIELD(word, 0, 5) : to);
	} else {
		clobber(out, to);
	}
}

/* add Xd, Xn, Xm, lsl #2, or the same with sxtb, sxth or sxtw, as a switch does it. */
static void add_table_entry(uint32_t word, uint8_t to, uint8_t base, uint8_t entry,
			    struct instruction *out)
{
	emit(out, OPERATION_SCALE, SCRATCH_REGISTER, entry, NO_REGISTER, 2,
	     FIELD(word, 21, 1) ? 1U << FIELD(word, 13, 2) : 0);
	emit(out, OPERATION_ADD, to, base, SCRATCH_REGISTER, 0, 8);
}

/* The group "data processing, register". Only the extended-register forms can name sp. */
static void decode_register(uint32_t word, struct instruction *out)
{
	bool is_extended = MATCHES(word, 0x1fe00000, 0x0b200000), sets_flags = FIELD(word, 29, 1),
	     subtracts = FIELD(word, 30, 1);
	bool is_unshifted_add_sub =
		word >> 31 &&
		(is_extended ? FIELD(word, 10, 6) == 0x18 : MATCHES(word, 0x1f20fc00, 0x0b000000));
	uint8_t to = is_extended && !sets_flags ? FIELD(word, 0, 5) : register_or_zero(word, 0);
	uint8_t first = is_extended ? FIELD(word, 5, 5) : register_or_zero(word, 5),
		second = register_or_zero(word, 16);

	out->keeps_condition = MATCHES(word, 0x7fe0ffe0, 0x2a0003e0);
	if (out->keeps_condition) /* mov */
		emit(out, word >> 31 ? OPERATION_ADD : OPERATION_WIDEN, to, second, NO_REGISTER, 0,
		     8);
	else if (is_unshifted_add_sub && to == NO_REGISTER && subtracts)
		emit(out, OPERATION_COMPARE, first, second, NO_REGISTER, 0, 8);
	else if (is_unshifted_add_sub)
		emit(out, subtracts ? OPERATION_SUBTRACT : OPERATION_ADD, to, first, second, 0, 8);
	else if (MATCHES(word, 0xffe0fc00, 0x8b000800) || MATCHES(word, 0xffe09c00, 0x8b208800))
		add_table_entry(word, to, first, second, out);
	else if (!MATCHES(word, 0x1fe00000, 0x1a400000) &&
		 !MATCHES(word, 0xffff0000, 0xdac10000)) /* ccmp; pac, aut, xpac */
		clobber(out, to);
}

/* What the registers of one load or store have in common. */
struct transfer {
	bool loads;
	bool is_vector;
	unsigned size;
	uint8_t base;
};

static void emit_transfer(struct instruction *out, const struct transfer *transfer, uint8_t value,
			  int64_t offset)
{
	if (transfer->is_vector)
		value = NO_REGISTER;
	if (transfer->loads)
		emit(out, OPERATION_LOAD, value, transfer->base, NO_REGISTER, offset,
		     transfer->size);
	else
		emit(out, OPERATION_STORE, transfer->size == 8 ? value : NO_REGISTER,
		     transfer->base, NO_REGISTER, offset, transfer->size);
}

/* ldp and stp */
static void decode_pair(uint32_t word, struct transfer transfer, struct instruction *out)
{
	enum { POST_INDEX = 1, PRE_INDEX = 3 } update = FIELD(word, 23, 2);
	int64_t amount, offset;
	unsigned first;

	transfer.size = 4U << (transfer.is_vector ? FIELD(word, 30, 2) : word >> 31);
	amount = signed_field(word, 15, 7) * transfer.size;
	offset = update == POST_INDEX ? 0 : amount;
	/* In ldp x0, x1, [x0], the base must be overwritten last. */
	first = transfer.loads && register_or_zero(word, 0) == transfer.base;
	for (unsigned i = 0; i < 2; i++)
		emit_transfer(out, &transfer, register_or_zero(word, 10 * (i ^ first)),
			      offset + (i ^ first) * transfer.size);
	if (update == POST_INDEX || update == PRE_INDEX)
		emit_add(out, transfer.base, transfer.base, amount);
}

/* ldr, str and their kin, with one register */
static void decode_single(uint32_t word, struct transfer transfer, struct instruction *out)
{
	enum { POST_INDEX = 1, PRE_INDEX = 3 } update = FIELD(word, 10, 2);
	uint8_t value = register_or_zero(word, 0);
	int64_t amount = signed_field(word, 12, 9);

	transfer.size = transfer.is_vector && FIELD(word, 23, 1) ? 16 : 1U << FIELD(word, 30, 2);
	transfer.loads |= !transfer.is_vector && FIELD(word, 23, 1);
	if (MATCHES(word, 0xc4c00000, 0xc0800000)) /* prfm */
		return;
	if (FIELD(word, 24, 1)) {
		emit_transfer(out, &transfer, value, (int64_t)FIELD(word, 10, 12) * transfer.size);
	} else if (!FIELD(word, 21, 1)) {
		emit_transfer(out, &transfer, value, update == POST_INDEX ? 0 : amount);
		if (update == POST_INDEX || update == PRE_INDEX)
			emit_add(out, transfer.base, transfer.base, amount);
	} else if (!transfer.is_vector && transfer.loads && update == 2 &&
		   value != NO_REGISTER) { /* by an index */
		emit(out, OPERATION_LOAD, value, transfer.base, register_or_zero(word, 16), 0,
		     transfer.size);
		out->operations[0].scale = (uint8_t)(FIELD(word, 12, 1) ? transfer.size : 1);
		if (!FIELD(word, 23, 1) && transfer.size < 8)
			emit(out, OPERATION_SCALE, value, value, NO_REGISTER, 0, 0);
	} else if (!transfer.is_vector && update != 2) { /* atomic */
		clobber(out, value);
	}
}

static void decode_memory(uint32_t word, struct instruction *out)
{
	struct transfer transfer = { FIELD(word, 22, 1), FIELD(word, 26, 1), 0, FIELD(word, 5, 5) };

	if (FIELD(word, 28, 2) == 2) {
		decode_pair(word, transfer, out);
	} else if (FIELD(word, 28, 2) == 3) {
		decode_single(word, transfer, out);
	} else if (transfer.is_vector) {
		if (MATCHES(word, 0x10800000, 0x00800000)) /* ld1 and its kin, moving their base */
			clobber(out, transfer.base);
	} else if (FIELD(word, 28, 2) == 1) { /* a literal, or a tag */
		if (!FIELD(word, 24, 1) ? word >> 30 != 3 : transfer.loads)
			clobber(out, register_or_zero(word, 0));
	} else { /* exclusive, ordered, compare and swap */
		clobber(out, register_or_zero(word, 16));
		if (transfer.loads) {
			clobber(out, register_or_zero(word, 0));
			clobber(out, register_or_zero(word, 10));
		}
	}
}

/* Branches and system instructions. cbz and cbnz compare their register with 0. */
static void decode_control(uint32_t word, struct instruction *out)
{
	if (is_call(&out->info)) {
		out->clobbers = (REGISTER_BIT(AARCH64_SP) - 1) & ~AARCH64_CALLEE_SAVED;
		out->keeps_condition = false;
	} else if (out->info.flow == FLOW_JUMP_INDIRECT) {
		emit_add(out, SCRATCH_REGISTER, register_or_zero(word, 5), 0);
	} else if (MATCHES(word, 0x7e000000, 0x34000000)) {
		emit(out, OPERATION_COMPARE, register_or_zero(word, 0), NO_REGISTER, NO_REGISTER, 0,
		     8);
	} else if (MATCHES(word, 0xffe0001f, 0xd4000001)) { /* svc */
		emit_add(out, 0, SYSTEM_CALL_NUMBER, 0);
		emit(out, OPERATION_SYSTEM_CALL, 0, 1, NO_REGISTER, 0, 8);
	} else if (MATCHES(word, 0xffe00000, 0xd5200000)) { /* mrs */
		clobber(out, register_or_zero(word, 0));
	}
}

/*
 * Whether a SIMD or floating-point instruction writes a general register: smov, umov, and fmov or
 * fcvt* to an integer. Conversions 2, 3 and 7 (scvtf, ucvtf, fmov) go the other way.
 */
static bool moves_from_vector(uint32_t word)
{
	unsigned conversion = FIELD(word, 16, 3);

	return MATCHES(word, 0xbfe0ec00, 0x0e002c00) ||
	       ((MATCHES(word, 0x7f20fc00, 0x1e200000) || MATCHES(word, 0x7f200000, 0x1e000000)) &&
		conversion != 2 && conversion != 3 && conversion != 7);
}

/*
 * The SVE instructions that write a general register: addvl, addpl and rdvl, then those that count
 * or extract elements.
 */
static void decode_sve(uint32_t word, struct instruction *out)
{
	if (MATCHES(word, 0xff20f800, 0x04205000))
		clobber(out, FIELD(word, 0, 5));
	else if (MATCHES(word, 0xff20e000, 0x0420e000) || MATCHES(word, 0xff30c000, 0x25208000) ||
		 MATCHES(word, 0xff2ee000, 0x0520a000))
		clobber(out, register_or_zero(word, 0));
}

bool aarch64_decode(void *decoder __attribute__((unused)), const uint8_t *code, size_t size,
		    uint64_t address, struct instruction *ret)
{
	uint32_t word;

	*ret = (struct instruction){ .keeps_condition = true };
	if (!aarch64_scan(code, size, address, &ret->info))
		return false;
	word = (uint32_t)load_unsigned(code, 4, false);
	if (FIELD(word, 26, 3) == 4) {
		decode_immediate(word, address, ret);
	} else if (FIELD(word, 26, 3) == 5) {
		decode_control(word, ret);
	} else if (MATCHES(word, 0x0a000000, 0x08000000)) {
		decode_memory(word, ret);
	} else if (FIELD(word, 25, 3) == 5) {
		decode_register(word, ret);
	} else {
		ret->keeps_condition = false;
		if (FIELD(word, 25, 4) == 2)
			decode_sve(word, ret);
		else if (moves_from_vector(word))
			clobber(ret, register_or_zero(word, 0));
	}
	return true;
}
