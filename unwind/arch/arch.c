#include "unwind/arch/arch.h"

#include <string.h>

static const struct unspool_arch *const architectures[] = { &arch_x86_64, NULL };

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

const char *unspool_arch_register_name(const struct unspool_arch *arch, unsigned number)
{
	return number < arch->register_count ? arch->register_names[number] : NULL;
}
