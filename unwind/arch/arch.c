/* Finds descriptors, and converts between DWARF's register numbers and those in rules. */
#include "unwind/arch/arch.h"

#include <string.h>

#include "unwind/base/sized.h"

static const struct unspool_arch *const architectures[] = { &arch_x86_64, &arch_i386, &arch_aarch64,
							    &arch_arm,	  &arch_ppc,  NULL };

const struct unspool_arch *arch_for_elf(uint16_t machine, uint8_t word_size, bool big_endian)
{
	for (const struct unspool_arch *const *arch = architectures; *arch; arch++) {
		if ((*arch)->elf_machine == machine && (*arch)->word_size == word_size &&
		    (*arch)->big_endian == big_endian)
			return *arch;
	}
	return NULL;
}

const struct unspool_arch *unspool_arch_find(const char *name)
{
	for (const struct unspool_arch *const *arch = architectures; *arch; arch++) {
		if (strcmp((*arch)->name, name) == 0)
			return *arch;
	}
	return NULL;
}

const char *unspool_arch_name(const struct unspool_arch *arch)
{
	return arch->name;
}

unsigned unspool_arch_word_size(const struct unspool_arch *arch)
{
	return arch->word_size;
}

bool unspool_arch_is_big_endian(const struct unspool_arch *arch)
{
	return arch->big_endian;
}

unsigned unspool_arch_register_count(const struct unspool_arch *arch)
{
	return arch->register_count;
}

enum unspool_error unspool_arch_scan(const struct unspool_arch *arch, const void *code, size_t size,
				     uint64_t address, struct unspool_instruction *ret)
{
	static const enum unspool_flow flows[] = {
		[FLOW_NEXT] = UNSPOOL_FLOW_NEXT,     [FLOW_BRANCH] = UNSPOOL_FLOW_BRANCH,
		[FLOW_JUMP] = UNSPOOL_FLOW_JUMP,     [FLOW_JUMP_INDIRECT] = UNSPOOL_FLOW_JUMP,
		[FLOW_CALL] = UNSPOOL_FLOW_CALL,     [FLOW_CALL_INDIRECT] = UNSPOOL_FLOW_CALL,
		[FLOW_RETURN] = UNSPOOL_FLOW_RETURN, [FLOW_TRAP] = UNSPOOL_FLOW_TRAP,
	};
	struct instruction_info info = { 0 };

	if (!arch->scan(code, size, address, &info))
		return UNSPOOL_ERROR_MALFORMED;
	sized_write(ret,
		    &(struct unspool_instruction){ 0, info.length, flows[info.flow], info.target,
						   info.stack_growth, info.pops_frame_pointer },
		    sizeof(*ret));
	return UNSPOOL_OK;
}

uint8_t arch_register(const struct unspool_arch *arch, uint64_t column)
{
	uint64_t wide_index = column - arch->wide.first - arch->wide.first_callee_saved;

	if (arch->link_column && column == arch->link_column)
		return arch->link;
	if (wide_index < arch->wide.callee_saved_count)
		return (uint8_t)(MAX_REGISTERS + wide_index);
	return column < arch->register_count && !(arch->link_column && column == arch->link)
		       ? (uint8_t)column
		       : NO_REGISTER;
}

unsigned arch_column(const struct unspool_arch *arch, uint8_t number)
{
	if (number >= MAX_REGISTERS)
		return arch->wide.first + arch->wide.first_callee_saved + number - MAX_REGISTERS;
	return arch->link_column && number == arch->link ? arch->link_column : number;
}

const char *unspool_arch_register_name(const struct unspool_arch *arch, unsigned number)
{
	uint8_t general = arch_register(arch, number);

	if (number - arch->wide.first < arch->wide.count)
		return arch->wide.names[number - arch->wide.first];
	return general == NO_REGISTER ? NULL : arch->register_names[general];
}
