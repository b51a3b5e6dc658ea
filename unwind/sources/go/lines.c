/* Inlined calls, files and lines from Go's table. */
#include "unwind/sources/go/table.h"

/* The position of gofunc in moduledata varies with Go's version, between these words. */
#define FIRST_BASE_WORD 38
#define LAST_BASE_WORD 48
#define FUNCTIONS_TRIED 16
#define NO_BASE UINT64_MAX

struct inlined_call {
	uint32_t name;
	/* parentPc: an instruction whose source position is that of the call. */
	uint64_t address;
};

static int32_t value_at(struct go_table *table, const struct go_function *function, uint32_t offset,
			uint64_t address)
{
	struct go_values values = go_values_of(table, function, offset);

	while (go_values_next(&values)) {
		if (address < values.end)
			return values.value;
	}
	return -1;
}

/* Reads an inlinedCall from the function's inline tree. `base` is gofunc. */
static bool read_call(struct go_table *table, uint64_t base, const struct go_function *function,
		      uint32_t index, struct inlined_call *ret)
{
	uint64_t size = table->is_before_1_20 ? 20 : 16;
	struct reader call =
		object_reader(table->object, base + function->inlined_calls + index * size, size);

	reader_take(&call, table->is_before_1_20 ? 12 : 4);
	ret->name = (uint32_t)reader_unsigned(&call, 4);
	ret->address = function->start + reader_unsigned(&call, 4);
	return !call.failed && ret->address < function->end;
}

static bool is_start_of_name(struct go_table *table, uint32_t offset)
{
	const char *before = offset ? go_string(table, GO_NAMES, offset - 1) : "";

	return before && !before[0] && offset < table->parts[GO_UNITS] - table->parts[GO_NAMES];
}

/* Tests a candidate for gofunc: the inline trees that it leads to must hold valid name offsets. */
static bool is_function_data_base(struct go_table *table, uint64_t base)
{
	struct go_function function;
	struct inlined_call call;
	unsigned tried = 0;
	/* A name may lie at offset 0, but memory that is all zeros must not pass. */
	uint32_t any_offset = 0;

	for (uint32_t i = 0; i < table->function_count && tried < FUNCTIONS_TRIED &&
			     go_function_at(table, i, &function);
	     i++) {
		if (function.inlined_calls == UINT32_MAX)
			continue;
		if (!read_call(table, base, &function, 0, &call) ||
		    !is_start_of_name(table, call.name))
			return false;
		any_offset |= call.name;
		tried++;
	}
	return any_offset;
}

static uint64_t function_data(struct go_table *table)
{
	for (unsigned word = FIRST_BASE_WORD; !table->function_data; word++) {
		uint64_t base = object_pointer(
			table->object, table->module + word * table->object->arch->word_size);

		if (!table->module || word > LAST_BASE_WORD)
			table->function_data = NO_BASE;
		else if (is_function_data_base(table, base))
			table->function_data = base;
	}
	return table->function_data;
}

static struct unspool_source source_at(struct go_table *table, const struct go_function *function,
				       uint64_t address, uint32_t name)
{
	int32_t file = value_at(table, function, function->files, address);
	int32_t line = value_at(table, function, function->lines, address);
	struct reader unit = object_reader(
		table->object,
		table->parts[GO_UNITS] + 4 * ((uint64_t)function->unit + (uint32_t)file), 4);
	uint32_t offset = (uint32_t)reader_unsigned(&unit, 4);

	return (struct unspool_source){ go_string(table, GO_NAMES, name),
					file < 0 || unit.failed
						? NULL
						: go_string(table, GO_FILES, offset),
					(uint32_t)MAX(line, 0) };
}

size_t go_source_lines(struct go_table *table, uint64_t address, struct unspool_source *sources,
		       size_t room)
{
	struct go_function function;
	struct inlined_call call;
	size_t count = 0;

	if (!go_function_find(table, address, &SPAN_ALL, &function) || !function.frame_sizes)
		return 0;
	for (int32_t index;
	     count + 1 < room &&
	     (index = value_at(table, &function, function.inlined_indexes, address)) >= 0 &&
	     function_data(table) != NO_BASE &&
	     read_call(table, function_data(table), &function, (uint32_t)index, &call);
	     address = call.address)
		sources[count++] = source_at(table, &function, address, call.name);
	sources[count++] = source_at(table, &function, address, function.name);
	return count;
}
