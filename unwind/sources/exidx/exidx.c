#include "unwind/sources/exidx/exidx.h"

#include "unwind/arch/arm.h"

#define ENTRY_SIZE 8
#define CANNOT_UNWIND 1
#define IS_INLINE 0x80000000
#define MOST_EXTRA_WORDS 255
#define FINISH 0xb0
#define FIRST_SAVED_DOUBLE 8
/* For an entry point without a symbol. It covers the C library's, up to its call of main. */
#define ENTRY_CODE_SIZE 48

/* A register at the start of the frame's unwinding, plus an offset. */
struct pointer {
	uint8_t base;
	int64_t offset;
};

struct machine {
	struct reader opcodes;
	/* The virtual stack pointer. */
	struct pointer sp;
	uint64_t popped;
	/* By a register's number in rules. The pc has its own number. */
	struct pointer slots[MAX_SAVED];
};

static void pop(struct machine *machine, uint64_t mask)
{
	for (; mask; mask &= mask - 1) {
		machine->slots[__builtin_ctzll(mask)] = machine->sp;
		machine->popped |= mask & -mask;
		machine->sp.offset += 4;
	}
}

/* `padding` is the extra word that FSTMFDX stores. */
static void pop_doubles(struct machine *machine, unsigned first, unsigned count, int padding)
{
	for (unsigned number = first; number < first + count; number++, machine->sp.offset += 8) {
		if (number - FIRST_SAVED_DOUBLE < arch_arm.wide.callee_saved_count) {
			machine->slots[MAX_REGISTERS + number - FIRST_SAVED_DOUBLE] = machine->sp;
			machine->popped |=
				REGISTER_BIT(MAX_REGISTERS + number - FIRST_SAVED_DOUBLE);
		}
	}
	machine->sp.offset += padding;
}

/* Opcodes from 0xb1 on. False for a spare one, and for iWMMXt's. */
static bool run_extended(struct machine *machine, uint8_t opcode)
{
	uint8_t operand;

	switch (opcode) {
	case 0xb1:
		operand = reader_byte(&machine->opcodes);
		pop(machine, operand & 15);
		return operand && operand < 16;
	case 0xb2:
		machine->sp.offset += 0x204 + 4 * (int64_t)(uint32_t)reader_uleb(&machine->opcodes);
		return true;
	case 0xb3:
	case 0xc8:
	case 0xc9:
		operand = reader_byte(&machine->opcodes);
		pop_doubles(machine, (opcode == 0xc8 ? 16 : 0) + (operand >> 4),
			    (operand & 15) + 1U, opcode == 0xb3 ? 4 : 0);
		return true;
	case 0xb8 ... 0xbf:
	case 0xd0 ... 0xd7:
		pop_doubles(machine, FIRST_SAVED_DOUBLE, (opcode & 7) + 1U, opcode < 0xc0 ? 4 : 0);
		return true;
	default:
		return false;
	}
}

static bool run_opcode(struct machine *machine, uint8_t opcode)
{
	uint64_t mask;

	/* Once sp has been popped, the next address would be in memory. */
	if (machine->popped & REGISTER_BIT(ARM_SP))
		return false;
	switch (opcode) {
	case 0x00 ... 0x7f:
		machine->sp.offset += (opcode & 0x40 ? -4 : 4) * ((opcode & 0x3f) + 1);
		return true;
	case 0x80 ... 0x8f:
		mask = (opcode & 15U) << 12 | (unsigned)reader_byte(&machine->opcodes) << 4;
		pop(machine, mask);
		return mask;
	case 0x90 ... 0x9f:
		machine->sp = (struct pointer){ opcode & 15 };
		return machine->sp.base != ARM_SP && machine->sp.base != ARM_PC &&
		       !(machine->popped & REGISTER_BIT(machine->sp.base));
	case 0xa0 ... 0xaf:
		pop(machine, (REGISTER_BIT((opcode & 7) + 1) - 1) << 4 |
				     (opcode & 8 ? REGISTER_BIT(ARM_LINK) : 0));
		return true;
	default:
		return run_extended(machine, opcode);
	}
}

static struct place slot_of(const struct machine *machine, uint8_t number)
{
	struct pointer slot = machine->slots[number];

	if (slot.base == machine->sp.base && !(machine->popped & REGISTER_BIT(ARM_SP)))
		return (struct place){ .kind = PLACE_AT_CFA,
				       .offset = slot.offset - machine->sp.offset };
	return (struct place){ .kind = PLACE_AT_REGISTER,
			       .base = slot.base,
			       .offset = slot.offset };
}

static void make_rule(const struct machine *machine, struct rule *rule)
{
	uint64_t both = REGISTER_BIT(ARM_SP) | REGISTER_BIT(ARM_PC),
		 saved = machine->popped & ~both;

	/* Only a signal trampoline pops both. */
	rule->flags = (machine->popped & both) == both ? RULE_SIGNAL_FRAME : RULE_ONLY_AT_CALLS;
	rule->cfa = (struct place){ .kind = PLACE_REGISTER,
				    .base = machine->sp.base,
				    .offset = machine->sp.offset };
	if (machine->popped & REGISTER_BIT(ARM_SP))
		rule->cfa = slot_of(machine, ARM_SP);
	rule->return_address = (struct place){ .kind = PLACE_REGISTER, .base = ARM_LINK };
	if (machine->popped & REGISTER_BIT(ARM_PC)) {
		rule->return_address = slot_of(machine, ARM_PC);
	} else if (machine->popped & REGISTER_BIT(ARM_LINK)) {
		rule->return_address = slot_of(machine, ARM_LINK);
		saved &= ~REGISTER_BIT(ARM_LINK);
	}
	for (; saved; saved &= saved - 1)
		rule_save(rule, (uint8_t)__builtin_ctzll(saved),
			  slot_of(machine, (uint8_t)__builtin_ctzll(saved)));
}

static bool read_word(struct object *object, uint64_t address, uint32_t *ret)
{
	struct reader word = object_reader(object, address, 4);

	*ret = (uint32_t)reader_unsigned(&word, 4);
	return !word.failed;
}

/* The target of the 31-bit relative pointer at `address`. */
static uint64_t relative(uint64_t address, uint32_t word)
{
	return (uint32_t)(address + (uint64_t)((int32_t)(word << 1) >> 1));
}

/*
 * Gathers the opcodes, which run from each word's high byte down. gcc and LLVM give their own
 * personality routines' data the same form as ARM's. Returns how many there are, or 0.
 */
static size_t read_opcodes(struct object *object, uint64_t address, uint8_t *ret)
{
	size_t count = 0, in_word = 3, extra_words = 0;
	uint32_t word;

	if (!read_word(object, address, &word) || word == CANNOT_UNWIND)
		return 0;
	if (!(word & IS_INLINE) && !read_word(object, address = relative(address, word), &word))
		return 0;
	if (!(word & IS_INLINE)) {
		if (!read_word(object, address += 4, &word))
			return 0;
		extra_words = word >> 24;
	} else if (word >> 24 == 0x81 || word >> 24 == 0x82) {
		extra_words = word >> 16 & 0xff;
		in_word = 2;
	} else if (word >> 24 != 0x80) {
		return 0;
	}
	for (;; in_word = 4) {
		while (in_word--)
			ret[count++] = (uint8_t)(word >> 8 * in_word);
		if (!extra_words--)
			return count;
		if (!read_word(object, address += 4, &word))
			return 0;
	}
}

/* The address of the last entry that starts at or before `address`, or 0. */
static uint64_t find_entry(struct object *object, uint64_t address, struct span *span)
{
	uint64_t low = 0, high = object->sections.exidx_size / ENTRY_SIZE, found = 0;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2, start;
		uint64_t entry = object->sections.exidx + middle * ENTRY_SIZE;
		uint32_t word;

		if (!read_word(object, entry, &word))
			return 0;
		start = relative(entry, word) & ~UINT64_C(1);
		span_cut(span, address, start);
		if (start <= address) {
			found = entry;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found;
}

/* The table marks the program's entry point as it marks any function that it knows nothing of. */
static bool is_in_entry_code(struct object *object, uint64_t address, struct span *span)
{
	const struct symbol *symbol = symbol_at(object_symbols(object), object->entry);
	uint64_t end = symbol && symbol->end > symbol->start ? symbol->end
							     : object->entry + ENTRY_CODE_SIZE;

	span_cut(span, address, object->entry);
	span_cut(span, address, end);
	return address >= object->entry && address < end &&
	       object_starts_program_at(object, object->entry);
}

bool exidx_find_rule(struct object *object, uint64_t address, struct span *span, struct rule *ret)
{
	const struct code_section *section = object_code_section(object, address);
	struct machine machine = { .sp.base = ARM_SP };
	uint8_t opcodes[4 * (MOST_EXTRA_WORDS + 1)], opcode;
	uint64_t entry;
	size_t count;

	if (!object->sections.exidx)
		return false;
	/* The last entry has no end, but does not cover the PLT that follows it. */
	span_cut_by_vector(span, address, &object->code);
	entry = find_entry(object, address, span);
	if (!section || section->is_plt)
		return false;
	span_cut(span, address, section->end);
	count = entry ? read_opcodes(object, entry + 4, opcodes) : 0;
	rule_init(ret, SOURCE_EXIDX);
	if (!count)
		return is_in_entry_code(object, address, span);
	machine.opcodes = reader_over(opcodes, count, false);
	while (reader_left(&machine.opcodes) &&
	       (opcode = reader_byte(&machine.opcodes)) != FINISH) {
		if (!run_opcode(&machine, opcode) || machine.opcodes.failed)
			return false;
	}
	make_rule(&machine, ret);
	return true;
}
