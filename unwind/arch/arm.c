/* The descriptor of 32-bit ARM. */
#include "unwind/arch/arm.h"

#include <elf.h>

#include "unwind/base/reader.h"

static const char *const register_names[] = { TEN_NAMES("r"), "r10", "r11", "r12", "sp", "lr" };
static const char *const vector_names[] = { THIRTY_NAMES("d"), "d30", "d31" };

/* The bytes do not say whether they are ARM or Thumb code, so this only steps over a halfword. */
static bool scan(const uint8_t *code __attribute__((unused)), size_t size,
		 uint64_t address __attribute__((unused)), struct instruction_info *ret)
{
	*ret = (struct instruction_info){ .length = 2 };
	return size >= 2;
}

/* bl, or blx with an immediate or a register, in either instruction set. */
static bool ends_in_call(const uint8_t *code, size_t size, uint64_t end,
			 struct instruction_info *ret)
{
	uint32_t word = size < 4 ? 0 : (uint32_t)load_unsigned(code + size - 4, 4, false);
	bool is_thumb_call = (word & 0xc000f800) == 0xc000f000 || (word & 0xff870000) == 0x47800000;
	bool is_arm_call = (word & 0x0f000000) == 0x0b000000 || (word & 0xfe000000) == 0xfa000000 ||
			   (word & 0x0ffffff0) == 0x012fff30;

	*ret = (struct instruction_info){ .flow = FLOW_CALL_INDIRECT };
	return is_thumb_call || (is_arm_call && end % 4 == 0);
}

const struct unspool_arch arch_arm = {
	.name = "arm",
	.elf_machine = EM_ARM,
	.word_size = 4,
	.register_count = 15,
	.register_names = register_names,
	.wide = { vector_names, 256, 32, 8, .callee_saved_count = 8, .first_callee_saved = 8 },
	.sp = ARM_SP,
	.fp = 11,
	.link = ARM_LINK,
	.mode_bits = 1,
	.pc_column = ARM_PC,
	.callee_saved = ARM_CALLEE_SAVED,
	.stack_alignment = 8,
	.scan = scan,
	.ends_in_call = ends_in_call,
	.rule_from_epilogue = arm_rule_from_epilogue,
};
