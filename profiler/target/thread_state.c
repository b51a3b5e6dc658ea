#include "profiler/target/thread_state.h"

#include <glib.h>

/* Where each architecture's elf_gregset_t has its registers, as indexes of words. */
static const struct layout {
	const char *arch;
	uint8_t pc;
	uint8_t sp;
	/* By DWARF number. All zeros if each register's index is its DWARF number. */
	uint8_t indexes[16];
	/* If not 0, overrides the index of the last register: PowerPC's link register. */
	uint8_t last_index;
	uint8_t thread_pointer;
	/* A DWARF number. */
	uint8_t call_argument;
} layouts[] = {
	{ "x86_64",
	  16,
	  19,
	  { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0 },
	  .thread_pointer = 21,
	  .call_argument = 5 },
	{ "i386", 12, 15, { 6, 1, 2, 0, 15, 5, 3, 4 }, .call_argument = 3 },
	{ "aarch64", 32, 31 },
	{ "arm", 15, 13 },
	{ "ppc", 32, 1, .last_index = 36 },
};

uint64_t target_word(const struct unspool_arch *arch, const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[unspool_arch_is_big_endian(arch) ? i : size - 1 - i];
	return value;
}

bool thread_state_read(struct thread_state *state, const struct unspool_arch *arch,
		       const uint8_t *bytes, size_t size)
{
	size_t word = unspool_arch_word_size(arch), count = unspool_arch_register_count(arch);
	const struct layout *layout = layouts;

	while (strcmp(layout->arch, unspool_arch_name(arch)) != 0)
		layout++;
	if (size / word <=
	    MAX(MAX(layout->pc, layout->sp), MAX(layout->last_index, layout->thread_pointer)))
		return false;
	for (size_t number = 0; number < count; number++) {
		size_t index = layout->indexes[0] ? layout->indexes[number] : number;

		state->registers[number] =
			target_word(arch,
				    bytes + word * (number == count - 1 && layout->last_index
							    ? layout->last_index
							    : index),
				    word);
	}
	state->known_registers = (UINT64_C(1) << count) - 1;
	state->pc = target_word(arch, bytes + word * layout->pc, word);
	state->sp = target_word(arch, bytes + word * layout->sp, word);
	state->call_argument = layout->call_argument ? state->registers[layout->call_argument] : 0;
	if (layout->thread_pointer)
		state->thread_pointer =
			target_word(arch, bytes + word * layout->thread_pointer, word);
	return true;
}
