/* The stand-in for libunwind, and through it the direct walk. */
#include "tests/fuzz/fuzz.h"

#ifdef __x86_64__
#include "unwind/compat/compat.h"
#include "unwind/compat/names.h"

/* The input is all of the target's memory, from this address on. It starts with a table's entries.
 */
#define MEMORY 0x1000
#define TABLE_ENTRIES 2

static int access_memory(unw_addr_space_t space __attribute__((unused)), unw_word_t address,
			 unw_word_t *value, int is_write __attribute__((unused)), void *argument)
{
	const struct unspool_range *memory = argument;

	if (address < MEMORY || address - MEMORY > memory->size - sizeof(*value))
		return -UNW_EINVAL;
	memcpy(value, (const uint8_t *)memory->bytes + (address - MEMORY), sizeof(*value));
	return 0;
}

/* The last bytes are the registers, as offsets into the memory. */
static int access_register(unw_addr_space_t space __attribute__((unused)), unw_regnum_t number,
			   unw_word_t *value, int is_write __attribute__((unused)), void *argument)
{
	const struct unspool_range *memory = argument;

	*value = MEMORY + ((const uint8_t *)memory->bytes)[memory->size - 1 - (size_t)number];
	return 0;
}

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *ret,
			  int needs_unwind_info, void *argument)
{
	unw_dyn_info_t table = { .format = UNW_INFO_FORMAT_REMOTE_TABLE,
				 .u.rti = { 0, MEMORY, TABLE_ENTRIES, MEMORY } };

	return _Ux86_64_dwarf_search_unwind_table(space, address, &table, ret, needs_unwind_info,
						  argument);
}

static void fuzz_cursor(const uint8_t *bytes, size_t size)
{
	static unw_accessors_t accessors = { find_procedure, .access_mem = access_memory,
					     .access_reg = access_register };
	struct unspool_range memory = { MEMORY, size, bytes };
	unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
	unw_cursor_t cursor;
	unw_word_t value;

	if (size > UNW_X86_64_RIP && unw_init_remote(&cursor, space, &memory) == 0) {
		for (int steps = 0; steps < 16 && unw_step(&cursor) > 0; steps++)
			unw_get_reg(&cursor, steps, &value);
	}
	unw_destroy_addr_space(space);
}

static void fuzz_symbols(const uint8_t *bytes, size_t size)
{
	struct match match;
	char name[8];

	for (uint64_t address = 0x400; address < 0x800; address += 0x40) {
		match = elf_file_search(&(struct elf_file){ bytes, size }, address);
		if (match.name)
			copy_name(match.name, name, sizeof(name));
	}
}
#endif

const struct fuzz_target stand_in_targets[] = {
#ifdef __x86_64__
	{ "cursor", fuzz_cursor },
	{ "symbols", fuzz_symbols },
#endif
	{ NULL },
};
