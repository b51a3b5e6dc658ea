/* 32-bit, big-endian PowerPC, from DWARF tables alone. */
#include <elf.h>

#include "unwind/arch/arch.h"
#include "unwind/base/reader.h"

/* The link register's number in rules. DWARF's 65 would not fit a mask of registers. */
#define LINK 32

enum { OPCODE_BRANCH = 18, OPCODE_BRANCH_TO_REGISTER = 19, OPCODE_CONDITIONAL = 16 };

static const char *const register_names[] = { THIRTY_NAMES("r"), "r30", "r31", "lr" };
static const char *const float_names[] = { THIRTY_NAMES("f"), "f30", "f31" };

/* Recognises only padding and calls, which are the branches with LK, the lowest bit, set. */
static bool scan(const uint8_t *code, size_t size, uint64_t address, struct instruction_info *ret)
{
	uint32_t word = size < 4 ? 0 : (uint32_t)load_unsigned(code, 4, true), opcode = word >> 26;

	*ret = (struct instruction_info){ .length = 4,
					  .is_padding = word == 0 || word == 0x60000000 };
	if (opcode == OPCODE_BRANCH && (word & 3) == 1) {
		ret->flow = FLOW_CALL;
		ret->target = (uint32_t)(address + (uint64_t)((int32_t)(word << 6) >> 6) - 1);
	} else if ((word & 1) &&
		   (opcode == OPCODE_BRANCH_TO_REGISTER || opcode == OPCODE_CONDITIONAL)) {
		ret->flow = FLOW_CALL_INDIRECT;
	}
	return size >= 4;
}

static bool ends_in_call(const uint8_t *code, size_t size, uint64_t end,
			 struct instruction_info *ret)
{
	return size >= 4 && scan(code + size - 4, 4, end - 4, ret) && is_call(ret);
}

const struct unspool_arch arch_ppc = {
	.name = "ppc",
	.elf_machine = EM_PPC,
	.word_size = 4,
	.big_endian = true,
	.register_count = LINK + 1,
	.register_names = register_names,
	.wide = { float_names, 32, 32, 8, .callee_saved_count = 18, .first_callee_saved = 14 },
	.link_column = 65,
	.sp = 1,
	.fp = 31,
	.link = LINK,
	.pc_column = UINT8_MAX,
	.callee_saved = 0xffffe004,
	.stack_alignment = 16,
	.scan = scan,
	.ends_in_call = ends_in_call,
};
