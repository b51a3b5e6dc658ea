/* Mach-O's symbols have no sizes, but even a stripped file lists where its functions start. */
#include "unwind/object/object.h"

#define ENTRY_SIZE 16
#define TYPE_MASK 0xee
#define TYPE_IN_SECTION 0x0e
#define TYPE_EXTERNAL 1

static bool add(struct object *object, uint64_t start, const char *name, uint8_t binding)
{
	return !object_code_section(object, start) ||
	       vector_push(&object->symbols.sorted,
			   (struct symbol){ start, .name = name, .binding = binding,
					    .is_function = true });
}

static void add_named(struct object *object)
{
	const struct macho_tables *tables = &object->macho;
	uint64_t size = (uint64_t)tables->symbol_count * ENTRY_SIZE;
	struct reader entries =
		reader_over(mirror_load(&object->file, tables->symbols, size), size, false);
	const char *strings =
		(const char *)mirror_load(&object->file, tables->strings, tables->strings_size);
	const char *last_end = strings ? memrchr(strings, 0, tables->strings_size) : NULL;

	while (last_end && reader_left(&entries)) {
		uint64_t offset = reader_unsigned(&entries, 4), type = reader_byte(&entries), start;
		const char *name = strings + MIN(offset, (uint64_t)(last_end - strings));

		reader_take(&entries, 3);
		start = reader_unsigned(&entries, 8);
		/* The assembler's own labels begin with l or L, and C's names with an underscore.
		 */
		if ((type & TYPE_MASK) == TYPE_IN_SECTION && !strchr("lL", name[0]) &&
		    !add(object, start, name + (name[0] == '_'),
			 type & TYPE_EXTERNAL ? STB_GLOBAL : STB_LOCAL))
			return;
	}
}

static void add_unnamed(struct object *object)
{
	const struct macho_tables *tables = &object->macho;
	struct reader distances = reader_over(
		mirror_load(&object->file, tables->function_starts, tables->function_starts_size),
		tables->function_starts_size, false);
	uint64_t start = tables->header_address;

	for (uint64_t distance; (distance = reader_uleb(&distances));) {
		if (!add(object, start += distance, "", STB_LOCAL))
			return;
	}
}

void macho_add_symbols(struct object *object)
{
	struct symbol_table *table = &object->symbols;
	uint64_t next = UINT64_MAX;

	if (object->elf)
		return;
	add_named(object);
	add_unnamed(object);
	vector_sort(&table->sorted, compare_keys);
	for (size_t i = table->sorted.count; i-- > 0;) {
		struct symbol *symbol = &table->sorted.items[i];

		if (i + 1 < table->sorted.count && symbol[1].start != symbol->start)
			next = symbol[1].start;
		symbol->end = MIN(next, object_code_section(object, symbol->start)->end);
	}
}

bool macho_may_be_function(struct object *object, uint64_t start, uint64_t end)
{
	const struct symbol *symbol;

	if (!object->macho.function_starts_size)
		return true;
	/* A signal trampoline's FDE begins a byte early. */
	symbol = symbol_covering(object_symbols(object), start + 1);
	return symbol && symbol->start >= start && end <= symbol->end;
}
