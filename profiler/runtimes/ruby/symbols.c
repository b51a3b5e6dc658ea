#include "profiler/runtimes/ruby/symbols.h"

#include "profiler/runtimes/ruby/layout.h"

/* In ruby_global_symbols: an array of arrays, which hold a string and a symbol for each serial. */
#define SYMBOLS_IDS 16
#define SYMBOLS_SIZE 32
#define SERIALS_IN_ARRAY 512
/* An operator's ID is its serial. Any other has four bits of flags below that. */
#define FIRST_FLAGGED_ID 256
#define LEAST_SYMBOLS 1000
#define MAX_DATA_SIZE (16 << 20)
/* The key of the note that holds the table's address. The other keys are IDs. */
#define TABLE_NOTE NULL

static uint64_t array_item(struct chain_memory *memory, uint64_t array, uint64_t index)
{
	uint8_t head[RUBY_OBJECT_SIZE];

	if (array % 8 || !memory_read_now(memory, array, head, sizeof(head)) ||
	    (word_at(head, 0) & RUBY_TYPE_MASK) != RUBY_ARRAY)
		return 0;
	return memory_word_now(memory, 8 * index + (word_at(head, 0) & RUBY_EMBEDDING_FLAG
							    ? array + RUBY_ARRAY_EMBEDDED
							    : word_at(head, RUBY_ARRAY_POINTER)));
}

static char *read_name(const struct chain_reading *reading, uint64_t arrays, uint64_t id)
{
	const struct ruby_layout *layout = (const void *)reading->plan->layout;
	struct chain_memory *memory = reading->memory;
	uint64_t serial = id < FIRST_FLAGGED_ID ? id : id >> 4, flags, length;
	uint64_t string = array_item(memory, array_item(memory, arrays, serial / SERIALS_IN_ARRAY),
				     serial % SERIALS_IN_ARRAY * 2);
	uint8_t head[RUBY_OBJECT_SIZE];
	char text[MAX_NAME_BYTES];

	if (!memory_read_now(memory, string, head, sizeof(head)))
		return NULL;
	flags = word_at(head, 0);
	length = MIN(ruby_text_length(layout, flags, word_at(head, RUBY_STRING_LENGTH)),
		     sizeof(text));
	return (flags & RUBY_TYPE_MASK) == RUBY_STRING &&
			       memory_read_now(
				       memory,
				       ruby_text_address(layout, string, flags,
							 word_at(head, RUBY_STRING_POINTER)),
				       text, length)
		       ? g_strndup(text, length)
		       : NULL;
}

/* It begins with the number of symbols, and must give an operator its own name. */
static bool is_table(const struct chain_reading *reading, const uint8_t *candidate)
{
	uint64_t count = word_at(candidate, 0);
	g_autofree char *plus = count >= LEAST_SYMBOLS && count <= INT32_MAX
					? read_name(reading, word_at(candidate, SYMBOLS_IDS), '+')
					: NULL;

	return g_strcmp0(plus, "+") == 0;
}

/* No build exports the table, so the library's variables are searched for it. */
static uint64_t find_table(const struct chain_reading *reading)
{
	const struct elf_segments *segments = &reading->build->segments;

	for (size_t i = 0; i < segments->count; i++) {
		const GElf_Phdr *load = &segments->loads[i];
		uint64_t start = (load->p_vaddr + reading->plan->bias) & ~UINT64_C(7);
		g_autofree uint8_t *data = NULL;

		if (!(load->p_flags & PF_W) || load->p_memsz > MAX_DATA_SIZE)
			continue;
		data = g_malloc(load->p_memsz);
		if (!memory_read_now(reading->memory, start, data, load->p_memsz))
			continue;
		for (size_t at = 0; at + SYMBOLS_SIZE <= load->p_memsz; at += 8) {
			if (is_table(reading, data + at))
				return start + at;
		}
	}
	return 0;
}

const char *ruby_symbol_name(const struct chain_reading *reading, uint64_t id)
{
	uint64_t *table = g_hash_table_lookup(reading->notes, TABLE_NOTE);
	char *name = id ? g_hash_table_lookup(reading->notes, GSIZE_TO_POINTER(id)) : NULL;

	if (name || !id)
		return name;
	if (!table) {
		table = g_memdup2(&(uint64_t){ find_table(reading) }, sizeof(*table));
		g_hash_table_insert(reading->notes, TABLE_NOTE, table);
	}
	if (*table)
		name = read_name(reading, memory_word_now(reading->memory, *table + SYMBOLS_IDS),
				 id);
	if (name)
		g_hash_table_insert(reading->notes, GSIZE_TO_POINTER(id), name);
	return name;
}
