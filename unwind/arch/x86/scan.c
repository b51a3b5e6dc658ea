/*
 * Lengths and control flow of x86 instructions, from their encoding alone. This keeps the
 * analysis in step where capstone knows no such instruction, and is fast enough for whole images.
 */
#include "unwind/arch/x86/retpoline.h"
#include "unwind/base/reader.h"
#include "unwind/base/vector.h"

/*
 * What follows each opcode, 16 opcodes to a line. Sizes are those of the immediate, in bytes:
 *
 *	.  nothing    m  ModRM          p  (a prefix)    x  (invalid)
 *	b  1          B  ModRM, 1       w  2             e  3             d  4
 *	z  2 or 4     Z  ModRM, 2 or 4  v  2, 4 or 8     a  an address
 *	t  ModRM, and for TEST 1        T  ModRM, and for TEST 2 or 4
 *	V  (a VEX or EVEX prefix)       2  (an escape to another map)
 */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzx2"
				     "mmmmbzxxmmmmbzxx"
				     "mmmmbzpxmmmmbzpx"
				     "mmmmbzpxmmmmbzpx"
				     "pppppppppppppppp"
				     "................"
				     "xxVmppppzZbB...."
				     "bbbbbbbbbbbbbbbb"
				     "BZxBmmmmmmmmmmmm"
				     "..........x....."
				     "aaaa....bz......"
				     "bbbbbbbbvvvvvvvv"
				     "BBw.VVBZe.w..bx."
				     "mmmmxxx.mmmmmmmm"
				     "bbbbbbbbddxb...."
				     "p.pp..tT......mm";

static const char two_byte_forms[] = "mmmmx.....x.xm.B"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmxxxxmmmmmmmm"
				     "......x.2x2xxxxx"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "BBBBmmm.mmxxmmmm"
				     "dddddddddddddddd"
				     "mmmmmmmmmmmmmmmm"
				     "...mBmmm...mBmmm"
				     "mmmmmmmmmmBmmmmm"
				     "mmBmBBBm........"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm";

#define REX_W 8
#define XOP_PREFIX 0x8f

struct prefixes {
	bool is_i386;
	bool short_operand;
	bool short_address;
};

/*
 * The table is for x86-64. On i386, 0x40 to 0x4f are inc and dec and not REX prefixes, the one-byte
 * instructions below 0x62 that x86-64 dropped are valid, and 0x82 is an alias of 0x80.
 */
static char form_of(uint8_t opcode, const struct prefixes *prefixes)
{
	char form = one_byte_forms[opcode];

	if (!prefixes->is_i386)
		return form;
	if ((opcode & 0xf0) == 0x40 || (form == 'x' && opcode < 0x62))
		return '.';
	return one_byte_forms[opcode == 0x82 ? 0x80 : opcode];
}

/* Returns the first byte that is not a legacy or REX prefix. */
static uint8_t read_prefixes(struct reader *reader, struct x86_encoding *encoding,
			     struct prefixes *prefixes)
{
	for (;;) {
		uint8_t byte = reader_byte(reader);

		if (form_of(byte, prefixes) != 'p')
			return byte;
		encoding->rex = (byte & 0xf0) == 0x40 ? byte : 0;
		encoding->has_repeat_prefix |= byte == 0xf3;
		prefixes->short_operand |= byte == 0x66;
		prefixes->short_address |= byte == 0x67;
	}
}

/* `prefix` is 0xc5 or 0xc4 (VEX), 0x62 (EVEX) or 0x8f (XOP). Returns the opcode's form. */
static char read_vector_opcode(struct reader *reader, uint8_t prefix, struct x86_encoding *encoding)
{
	uint8_t first = reader_byte(reader);
	uint8_t second = first;

	encoding->is_vector = true;
	if (prefix == 0xc5) {
		encoding->map = MAP_0F;
		encoding->rex = (~first >> 5) & 4;
	} else {
		second = reader_byte(reader);
		encoding->map = first & (prefix == 0x62 ? 7 : 31);
		encoding->rex = (~first >> 5) & 7;
	}
	encoding->vvvv = (~second >> 3) & 15;
	if (prefix == 0x62)
		reader_byte(reader);
	encoding->opcode = reader_byte(reader);

	switch (encoding->map) {
	case MAP_0F:
		if (encoding->opcode == 0x77)
			return '.';
		return two_byte_forms[encoding->opcode] == 'B' ? 'B' : 'm';
	case MAP_0F38:
	case 5: /* half-precision floats */
	case 6:
	case 9: /* XOP */
		return 'm';
	case MAP_0F3A:
	case 8: /* XOP */
		return 'B';
	case 10: /* XOP */
		return 'Z';
	default:
		return 'x';
	}
}

static char read_opcode(struct reader *reader, uint8_t first, struct x86_encoding *encoding,
			const struct prefixes *prefixes)
{
	char form = form_of(first, prefixes);

	if (form == 'V' || (first == XOP_PREFIX && reader_left(reader) && (*reader->at & 0x18)))
		return read_vector_opcode(reader, first, encoding);
	encoding->opcode = first;
	if (form != '2')
		return form;

	encoding->map = MAP_0F;
	encoding->opcode = reader_byte(reader);
	form = two_byte_forms[encoding->opcode];
	if (form != '2')
		return form;

	encoding->map = encoding->opcode == 0x38 ? MAP_0F38 : MAP_0F3A;
	encoding->opcode = reader_byte(reader);
	return encoding->map == MAP_0F38 ? 'm' : 'B';
}

/* Also skips the SIB byte and the displacement. */
static uint8_t read_modrm(struct reader *reader)
{
	uint8_t modrm = reader_byte(reader);
	unsigned mode = modrm >> 6;
	unsigned base = modrm & 7;

	if (mode == 3)
		return modrm;
	if (base == 4)
		base = reader_byte(reader) & 7;
	if (mode == 1)
		reader_take(reader, 1);
	else if (mode == 2 || base == 5)
		reader_take(reader, 4);
	return modrm;
}

static uint8_t immediate_size(char form, const struct x86_encoding *encoding,
			      const struct prefixes *prefixes)
{
	uint8_t operand_size = prefixes->short_operand && !(encoding->rex & REX_W) ? 2 : 4;
	bool is_test = (encoding->modrm & 0x30) == 0;

	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'z':
	case 'Z':
		return operand_size;
	case 'v':
		return encoding->rex & REX_W ? 8 : operand_size;
	case 'a':
		return (prefixes->is_i386 ? 4 : 8) >> prefixes->short_address;
	case 't':
		return is_test;
	case 'T':
		return is_test ? operand_size : 0;
	default:
		return 0;
	}
}

bool x86_parse(const uint8_t *code, size_t size, uint8_t word, struct x86_encoding *ret)
{
	struct reader reader = reader_over(code, MIN(size, MAX_INSTRUCTION_LENGTH), false);
	struct prefixes prefixes = { .is_i386 = word == 4 };
	char form;

	*ret = (struct x86_encoding){ 0 };
	form = read_opcode(&reader, read_prefixes(&reader, ret, &prefixes), ret, &prefixes);
	if (form == 'm' || form == 'B' || form == 'Z' || form == 't' || form == 'T')
		ret->modrm = read_modrm(&reader);
	ret->immediate_size = immediate_size(form, ret, &prefixes);
	reader_take(&reader, ret->immediate_size);
	ret->length = (uint8_t)(reader.at - code);
	return form != 'x' && !reader.failed;
}

static enum flow_kind one_byte_flow(const struct x86_encoding *encoding)
{
	static const uint8_t by_modrm_of_ff[8] = {
		[2] = FLOW_CALL_INDIRECT, [3] = FLOW_CALL_INDIRECT, [4] = FLOW_JUMP_INDIRECT,
		[5] = FLOW_TRAP,	  [7] = FLOW_TRAP,
	};

	switch (encoding->opcode) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return FLOW_BRANCH;
	case 0xc7: /* xbegin */
		return encoding->modrm == 0xf8 ? FLOW_BRANCH : FLOW_NEXT;
	case 0xe8:
		return FLOW_CALL;
	case 0xe9:
	case 0xeb:
		return FLOW_JUMP;
	case 0xc2:
	case 0xc3:
		return FLOW_RETURN;
	case 0xca ... 0xcc: /* far returns, int3 */
	case 0xcf:	    /* iret */
	case 0xf4:	    /* hlt */
		return FLOW_TRAP;
	case 0xff:
		return by_modrm_of_ff[(encoding->modrm >> 3) & 7];
	default:
		return FLOW_NEXT;
	}
}

static enum flow_kind two_byte_flow(const struct x86_encoding *encoding)
{
	switch (encoding->opcode) {
	case 0x80 ... 0x8f:
		return FLOW_BRANCH;
	case 0x0b: /* ud2 */
	case 0xb9: /* ud1 */
	case 0xff: /* ud0 */
		return FLOW_TRAP;
	default:
		return FLOW_NEXT;
	}
}

/* Of x86-64's push, pop, and add, sub or lea of a constant to %rsp. */
static int16_t stack_growth(const struct x86_encoding *encoding, const uint8_t *code)
{
	struct reader immediate = reader_over(code + encoding->length - encoding->immediate_size,
					      encoding->immediate_size, false);
	int64_t growth;

	switch (encoding->opcode) {
	case 0x50 ... 0x57:
	case 0x68:
	case 0x6a:
	case 0x9c: /* pushf */
		return 8;
	case 0x58 ... 0x5f:
	case 0x8f:
	case 0x9d:
		return -8;
	case 0xff:
		return (encoding->modrm & 0x38) == 0x30 ? 8 : 0;
	case 0x8d:
		if (encoding->rex != 0x48 || encoding->modrm != 0x64 ||
		    code[encoding->length - 2] != 0x24)
			return 0;
		return (int16_t)(-(int8_t)code[encoding->length - 1]);
	case 0x81:
	case 0x83:
		if (encoding->rex != 0x48 || (encoding->modrm != 0xec && encoding->modrm != 0xc4))
			return 0;
		growth = reader_signed(&immediate, encoding->immediate_size) *
			 (encoding->modrm == 0xec ? 1 : -1);
		return (int16_t)(growth == (int16_t)growth ? growth : 0);
	default:
		return 0;
	}
}

static bool moves_to_stack_pointer(const struct x86_encoding *encoding)
{
	if (encoding->opcode == 0x8b)
		return (encoding->rex & 0xfc) == 0x48 && (encoding->modrm & 0x38) == 0x20;
	return encoding->opcode == 0x89 && (encoding->rex & 0xf9) == 0x48 &&
	       (encoding->modrm & 0xc7) == 0xc4;
}

void x86_classify(const struct x86_encoding *encoding, const uint8_t *code, uint64_t address,
		  struct instruction_info *ret)
{
	static const uint8_t conditions[16] = {
		[2] = CONDITION_BELOW,	   [3] = CONDITION_ABOVE_OR_EQUAL, [4] = CONDITION_EQUAL,
		[5] = CONDITION_NOT_EQUAL, [6] = CONDITION_BELOW_OR_EQUAL, [7] = CONDITION_ABOVE,
	};
	uint8_t opcode = encoding->opcode;

	*ret = (struct instruction_info){ .length = encoding->length };
	if (encoding->is_vector)
		return;
	if (encoding->map == MAP_ONE_BYTE) {
		/* 0x90 is an xchg with REX.B, and pause with a repeat prefix. */
		bool is_nop =
			opcode == 0x90 && !(encoding->rex & 1) && !encoding->has_repeat_prefix;
		bool is_zero_fill = opcode == 0 && encoding->modrm == 0;

		ret->flow = one_byte_flow(encoding);
		ret->is_padding = is_nop || is_zero_fill || opcode == 0xcc;
		if ((opcode & 0xf0) == 0x50)
			ret->pushes = opcode & 8 ? -1 : 1;
	} else if (encoding->map == MAP_0F) {
		ret->flow = two_byte_flow(encoding);
		ret->is_padding = opcode == 0x1f;
	}
	if (ret->flow == FLOW_BRANCH && opcode < 0x90)
		ret->condition = conditions[opcode & 15];
	if (ret->flow == FLOW_BRANCH || ret->flow == FLOW_JUMP || ret->flow == FLOW_CALL) {
		size_t size = encoding->immediate_size;
		struct reader distance = reader_over(code + encoding->length - size, size, false);

		ret->target = address + encoding->length + (uint64_t)reader_signed(&distance, size);
	}
}

/* In `plain_forms`, beside the size of the immediate. */
#define PLAIN 0x80
#define PLAIN_MODRM 0xc0
#define TWO_BYTE 256

/* The commonest moves and arithmetic. Each group of eight from 0x00 to 0x3f is one ALU operation.
 */
#define ALU(first) \
	[(first)...(first) + 3] = PLAIN_MODRM, [(first) + 4] = PLAIN | 1, [(first) + 5] = PLAIN | 4
static const uint8_t plain_forms[2 * TWO_BYTE] = {
	[0x01 ... 0x03] = PLAIN_MODRM,
	ALU(0x08),
	ALU(0x20),
	ALU(0x28),
	ALU(0x30),
	ALU(0x38),
	[0x63] = PLAIN_MODRM,
	[0x80] = PLAIN_MODRM | 1,
	[0x81] = PLAIN_MODRM | 4,
	[0x83] = PLAIN_MODRM | 1,
	[0x84 ... 0x85] = PLAIN_MODRM,
	[0x88 ... 0x8b] = PLAIN_MODRM,
	[0x8d] = PLAIN_MODRM,
	[0x98 ... 0x99] = PLAIN,
	[0xa8] = PLAIN | 1,
	[0xb8 ... 0xbf] = PLAIN | 4,
	[0xc0 ... 0xc1] = PLAIN_MODRM | 1,
	[0xc6] = PLAIN_MODRM | 1,
	[0xc7] = PLAIN_MODRM | 4,
	[0xd0 ... 0xd3] = PLAIN_MODRM,
	[TWO_BYTE + 0x10 ... TWO_BYTE + 0x17] = PLAIN_MODRM,
	[TWO_BYTE + 0x28 ... TWO_BYTE + 0x2f] = PLAIN_MODRM,
	[TWO_BYTE + 0x40 ... TWO_BYTE + 0x6f] = PLAIN_MODRM,
	[TWO_BYTE + 0x90 ... TWO_BYTE + 0x9f] = PLAIN_MODRM,
	[TWO_BYTE + 0xaf] = PLAIN_MODRM,
	[TWO_BYTE + 0xb6 ... TWO_BYTE + 0xb7] = PLAIN_MODRM,
	[TWO_BYTE + 0xbe ... TWO_BYTE + 0xbf] = PLAIN_MODRM,
};

/*
 * The length of an instruction that has no bearing on the frame or the flow, or else 0. Two thirds
 * of compiled code are such, and are measured here without a branch to mispredict.
 */
static unsigned plain_length(const uint8_t *code)
{
	unsigned has_rex = (code[0] & 0xf0) == 0x40, is_escaped = code[has_rex] == 0x0f;
	const uint8_t *opcode = code + has_rex + is_escaped;
	unsigned form = plain_forms[is_escaped * TWO_BYTE + opcode[0]], modrm = opcode[1];
	unsigned has_modrm = form >> 6 & 1, mode = modrm >> 6;
	unsigned has_sib = (mode != 3) & ((modrm & 7) == 4);
	unsigned displacement =
		(mode == 1) | ((mode == 2) | ((mode == 0) & ((opcode[1 + has_sib] & 7) == 5))) << 2;
	/* It may write %rsp, be xbegin, or have an immediate of 8 bytes. */
	bool is_special = (has_modrm & (((modrm & 0x38) == 0x20) | ((modrm & 0xc7) == 0xc4))) |
			  ((opcode[0] == 0xc7) & (modrm == 0xf8)) |
			  (!has_modrm & (opcode[0] >= 0xb8) & ((code[0] & 0xf8) == 0x48));

	return form && !is_special ? has_rex + is_escaped + 1 + (form & 7) +
					     has_modrm * (1 + has_sib + displacement)
				   : 0;
}

__attribute__((flatten)) bool x86_scan(const uint8_t *code, size_t size, uint64_t address,
				       struct instruction_info *ret)
{
	unsigned length = size >= MAX_INSTRUCTION_LENGTH ? plain_length(code) : 0;
	struct x86_encoding encoding;
	uint8_t target;

	if (length) {
		*ret = (struct instruction_info){ .length = (uint8_t)length };
		return true;
	}
	if (!x86_parse(code, size, 8, &encoding))
		return false;
	x86_classify(&encoding, code, address, ret);
	if (ret->flow == FLOW_CALL || ret->flow == FLOW_JUMP) {
		x86_match_thunk(code, size, ret, &target);
	} else if (encoding.map == MAP_ONE_BYTE && !encoding.is_vector) {
		ret->stack_growth = stack_growth(&encoding, code);
		ret->loads_stack_pointer = moves_to_stack_pointer(&encoding);
		ret->pops_frame_pointer =
			encoding.opcode == 0xc9 || (encoding.opcode == 0x5d && !(encoding.rex & 1));
	}
	return true;
}

__attribute__((flatten)) bool x86_ends_in_call(uint8_t word, const uint8_t *code, size_t size,
					       uint64_t end, struct instruction_info *ret)
{
	/*
	 * x86 cannot be decoded backwards, so each length that a call can have is tried, commonest
	 * first. Prefixes need no longer lengths: without them, a call is still a call.
	 */
	static const uint8_t lengths[] = { 5, 2, 3, 6, 4, 7 };

	for (size_t i = 0; i < sizeof(lengths); i++) {
		size_t length = lengths[i];
		struct x86_encoding encoding;

		if (length > size || !x86_parse(code + size - length, length, word, &encoding) ||
		    encoding.length != length)
			continue;
		x86_classify(&encoding, code + size - length, end - length, ret);
		if (is_call(ret))
			return true;
	}
	return false;
}
