/* What the 32 bits say on each architecture. Bits 24 to 27 are the mode. */
#include "unwind/arch/aarch64.h"
#include "unwind/arch/x86/x86.h"
#include "unwind/sources/compact/compact.h"

#define FIELD(word, low, width) ((word) >> (low) & ((1U << (width)) - 1))
#define WORD 8

enum { X86_FRAME = 1, X86_FRAMELESS, X86_FRAMELESS_LARGE };
enum { AARCH64_FRAMELESS = 2, AARCH64_FRAME = 4 };

/* In the order of their numbers, which start at 1. */
static const uint8_t x86_registers[] = { RBX, R12, R13, R14, R15, RBP };

static struct place at_cfa(int64_t offset)
{
	return (struct place){ .kind = PLACE_AT_CFA, .offset = offset };
}

/* Five 3-bit numbers name the registers in consecutive slots below the frame record. */
static bool save_in_x86_frame(uint32_t encoding, struct rule *rule)
{
	int64_t offset = -WORD * (2 + (int64_t)FIELD(encoding, 16, 8));

	for (unsigned slot = 0; slot < 5; slot++, offset += WORD) {
		unsigned number = FIELD(encoding, 3 * slot, 3);

		if (!number)
			continue;
		if (number > sizeof(x86_registers) || rule_find(rule, x86_registers[number - 1]))
			return false;
		rule_save(rule, x86_registers[number - 1], at_cfa(offset));
	}
	return true;
}

/*
 * The pushed registers, from the lowest slot up, are the digits of a number in a mixed radix: each
 * picks one of those that are left.
 */
static bool save_pushed_on_x86(uint32_t encoding, struct rule *rule)
{
	unsigned count = FIELD(encoding, 10, 3), permutation = FIELD(encoding, 0, 10);
	uint8_t left[sizeof(x86_registers)], digits[sizeof(x86_registers)];

	if (count > sizeof(left))
		return false;
	for (unsigned i = count; i-- > 0; permutation /= sizeof(left) - i)
		digits[i] = (uint8_t)(permutation % (sizeof(left) - i));
	memcpy(left, x86_registers, sizeof(left));
	for (unsigned i = 0; i < count; i++) {
		rule_save(rule, left[digits[i]], at_cfa(-WORD * (int64_t)(1 + count - i)));
		memmove(left + digits[i], left + digits[i] + 1, sizeof(left) - digits[i] - 1);
	}
	return permutation == 0 && rule->cfa.offset >= WORD * (int64_t)(1 + count);
}

static bool decode_x86_64(struct object *object, uint32_t encoding, uint64_t start,
			  struct rule *rule)
{
	struct reader immediate;

	switch (FIELD(encoding, 24, 4)) {
	case X86_FRAME:
		rule_init_frame_pointer(rule, object->arch);
		return save_in_x86_frame(encoding, rule);
	case X86_FRAMELESS:
		rule_init_entry(rule, object->arch);
		rule->cfa.offset = WORD * (int64_t)FIELD(encoding, 16, 8);
		return save_pushed_on_x86(encoding, rule);
	case X86_FRAMELESS_LARGE:
		/* The size is in the function's own `sub $N, %rsp`. */
		immediate = object_reader(object, start + FIELD(encoding, 16, 8), 4);
		rule_init_entry(rule, object->arch);
		rule->cfa.offset = (int64_t)reader_unsigned(&immediate, 4) +
				   WORD * (int64_t)FIELD(encoding, 13, 3);
		return !immediate.failed && save_pushed_on_x86(encoding, rule);
	default:
		return false;
	}
}

/* Bits 0 to 4 stand for the pairs from x19 to x28, and 8 to 11 for those from d8 to d15. */
static bool decode_aarch64(uint32_t encoding, struct rule *rule)
{
	int64_t offset = 0;

	if (FIELD(encoding, 24, 4) == AARCH64_FRAME) {
		rule_init_frame_pointer(rule, &arch_aarch64);
		offset = -2 * (int64_t)WORD;
	} else if (FIELD(encoding, 24, 4) == AARCH64_FRAMELESS) {
		rule_init_entry(rule, &arch_aarch64);
		rule->cfa.offset = 16 * (int64_t)FIELD(encoding, 12, 12);
	} else {
		return false;
	}
	for (uint32_t pairs = encoding & 0xf1f; pairs; pairs &= pairs - 1) {
		int bit = __builtin_ctz(pairs);
		uint8_t first = (uint8_t)(bit < 8 ? 19 + 2 * bit : MAX_REGISTERS + 2 * (bit - 8));

		rule_save(rule, first, at_cfa(offset -= WORD));
		rule_save(rule, first + 1, at_cfa(offset -= WORD));
	}
	return true;
}

bool compact_decode(struct object *object, uint32_t encoding, uint64_t start, struct rule *ret)
{
	if (object->arch == &arch_x86_64 ? !decode_x86_64(object, encoding, start, ret)
					 : !decode_aarch64(encoding, ret))
		return false;
	ret->source = SOURCE_COMPACT_UNWIND;
	ret->flags = RULE_ONLY_AT_CALLS;
	return true;
}
