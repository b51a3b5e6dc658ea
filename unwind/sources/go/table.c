#include "unwind/sources/go/table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define LONGEST_STRING 8192
#define LONGEST_RECORD 256
#define LONGEST_VALUES (256 << 10)
/* The positions of funcnametab and text in moduledata, in words. */
#define MODULE_NAMES 1
#define MODULE_TEXT 22
/* PCDATA_InlTreeIndex and FUNCDATA_InlTree. */
#define INLINED_INDEX_TABLE 2
#define INLINED_CALLS_DATA 3

/* Parses a pcHeader. False if the bytes at `address` cannot be one. */
static bool read_header(struct go_table *table, uint64_t address)
{
	uint8_t word = table->object->arch->word_size, bytes[72];
	struct reader header =
		reader_over(bytes, object_copy(table->object, address, bytes, sizeof(bytes)),
			    table->object->arch->big_endian);
	uint64_t magic = reader_unsigned(&header, 4), count, previous = 0;

	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || reader_unsigned(&header, 2) != 0)
		return false;
	table->is_before_1_20 = magic == MAGIC_1_18;
	table->instruction_size = reader_byte(&header);
	if (reader_byte(&header) != word || !table->instruction_size)
		return false;
	count = reader_unsigned(&header, word);
	reader_take(&header, word);
	table->text = reader_unsigned(&header, word);
	for (size_t part = 0; part < GO_PART_COUNT; part++) {
		table->parts[part] = address + reader_unsigned(&header, word);
		if (table->parts[part] < previous ||
		    !object_segment(table->object, table->parts[part]))
			return false;
		previous = table->parts[part];
	}
	if (header.failed || !count || count > table->object->file.size / 8)
		return false;
	table->address = address;
	table->function_count = (uint32_t)count;
	return true;
}

/*
 * Calls `accept` with the address of each word that equals `value` under `mask`, until it returns
 * true. With `is_data`, only writable segments are searched.
 */
static bool search_words(struct go_table *table, uint64_t value, uint64_t mask, bool is_data,
			 bool (*accept)(struct go_table *table, uint64_t address))
{
	uint8_t word = table->object->arch->word_size, block[16384];

	for (size_t i = 0; i < table->object->segments.count; i++) {
		const struct segment *segment = &table->object->segments.items[i];
		uint64_t at = segment->address + -segment->address % word;

		if (is_data && !(segment->flags & PF_W))
			continue;
		for (size_t size; at - segment->address < segment->file_size &&
				  (size = object_copy(table->object, at, block, sizeof(block)));
		     at += size) {
			for (size_t k = 0; k + word <= size; k += word) {
				if ((load_unsigned(block + k, word,
						   table->object->arch->big_endian) &
				     mask) == value &&
				    accept(table, at + k))
					return true;
			}
		}
	}
	return false;
}

static bool accept_header(struct go_table *table, uint64_t address)
{
	return read_header(table, address);
}

/* moduledata begins with a pointer to the pcHeader, and then one to funcnametab. */
static bool accept_module(struct go_table *table, uint64_t address)
{
	uint8_t word = table->object->arch->word_size;

	if (object_pointer(table->object, address + MODULE_NAMES * word) != table->parts[GO_NAMES])
		return false;
	table->module = address;
	return true;
}

static bool find_header(struct go_table *table)
{
	GElf_Shdr header;

	if (elf_section_by_name(table->object->elf, ".gopclntab", &header) ||
	    elf_section_by_name(table->object->elf, ".data.rel.ro.gopclntab", &header))
		return accept_header(table, header.sh_addr);
	/*
	 * An external linker has merged it into another section, or the section headers are
	 * stripped. Search for either version's magic number.
	 */
	return table->object->has_go_note &&
	       search_words(table, MAGIC_1_18, 0xfffffffe, false, accept_header);
}

/* On first use, finds the table and moduledata. */
static uint32_t count_functions(struct go_table *table)
{
	uint64_t pointer;

	if (!table->is_sought && find_header(table)) {
		if (!search_words(table, table->address + table->object->load_bias, UINT64_MAX,
				  true, accept_module) &&
		    (pointer = object_relocation_to(table->object, table->address)))
			accept_module(table, pointer);
		/* Newer versions leave the start of the text out of the header. */
		if (table->module)
			table->text = object_pointer(
				table->object,
				table->module + MODULE_TEXT * table->object->arch->word_size);
	}
	table->is_sought = true;
	return table->function_count;
}

/*
 * An entry of functab, which is the offsets of a function's code and of its _func. The next entry's
 * first field is included, as it gives the function's end.
 */
static struct reader index_at(struct go_table *table, uint32_t position)
{
	return object_reader(table->object, table->parts[GO_FUNCTIONS] + UINT64_C(8) * position,
			     12);
}

/* Skips an array of `count` offsets, and returns the one at `index`, or `absent` if it has none. */
static uint32_t take_offset(struct reader *record, uint32_t count, uint32_t index, uint32_t absent)
{
	struct reader offsets = *record;

	reader_take(record, UINT64_C(4) * count);
	reader_take(&offsets, 4 * index);
	return index < count && reader_left(&offsets) >= 4 ? (uint32_t)reader_unsigned(&offsets, 4)
							   : absent;
}

bool go_function_at(struct go_table *table, uint32_t position, struct go_function *ret)
{
	struct reader index = index_at(table, position), record;
	uint32_t table_count, data_count;

	*ret = (struct go_function){ .start = table->text + reader_unsigned(&index, 4) };
	record = object_reader(table->object,
			       table->parts[GO_FUNCTIONS] + reader_unsigned(&index, 4),
			       LONGEST_RECORD);
	ret->end = table->text + reader_unsigned(&index, 4);
	/* entryOff */
	reader_take(&record, 4);
	ret->name = (uint32_t)reader_unsigned(&record, 4);
	/* args and deferreturn */
	reader_take(&record, 8);
	ret->frame_sizes = (uint32_t)reader_unsigned(&record, 4);
	ret->files = (uint32_t)reader_unsigned(&record, 4);
	ret->lines = (uint32_t)reader_unsigned(&record, 4);
	table_count = (uint32_t)reader_unsigned(&record, 4);
	ret->unit = (uint32_t)reader_unsigned(&record, 4);
	/* startLine, since Go 1.20, and funcID */
	reader_take(&record, table->is_before_1_20 ? 1 : 5);
	ret->flags = reader_byte(&record);
	reader_take(&record, 1);
	data_count = reader_byte(&record);
	if (index.failed || record.failed || ret->start >= ret->end ||
	    !object_code_section(table->object, ret->start))
		return false;
	ret->inlined_indexes = take_offset(&record, table_count, INLINED_INDEX_TABLE, 0);
	ret->inlined_calls = take_offset(&record, data_count, INLINED_CALLS_DATA, UINT32_MAX);
	return true;
}

bool go_function_find(struct go_table *table, uint64_t address, struct span *span,
		      struct go_function *ret)
{
	uint32_t low = 0, high = count_functions(table);

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		struct reader index = index_at(table, middle);
		uint64_t start = table->text + reader_unsigned(&index, 4);

		span_cut(span, address, start);
		if (start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || !go_function_at(table, low - 1, ret))
		return false;
	span_cut(span, address, ret->end);
	return address < ret->end;
}

void go_add_symbols(struct go_table *table)
{
	for (uint32_t i = 0; i < count_functions(table); i++) {
		struct go_function function;
		const char *name;

		/* Preferred, because the ELF symbol may have a suffix such as ".abi0". */
		if (go_function_at(table, i, &function) && function.frame_sizes &&
		    (name = go_string(table, GO_NAMES, function.name)) &&
		    !vector_push(&table->object->symbols.sorted,
				 (struct symbol){ .start = function.start,
						  .end = function.end,
						  .name = name,
						  .is_preferred = true,
						  .is_function = true }))
			return;
	}
}

const char *go_string(struct go_table *table, enum go_part part, uint32_t offset)
{
	struct reader text =
		object_reader(table->object, table->parts[part] + offset, LONGEST_STRING);

	return reader_string(&text);
}

struct go_values go_values_of(struct go_table *table, const struct go_function *function,
			      uint32_t offset)
{
	/* An entry takes at most ten bytes, and covers at least one. */
	size_t size = offset ? MIN((function->end - function->start) * 10 + 1, LONGEST_VALUES) : 0;

	return (struct go_values){ .bytes = object_reader(table->object,
							  table->parts[GO_VALUES] + offset, size),
				   .end = function->start,
				   .value = -1,
				   .instruction_size = table->instruction_size };
}

/* Each entry is two varints: the change of value, zigzag-encoded, and the advance of the pc. */
bool go_values_next(struct go_values *values)
{
	uint32_t change = (uint32_t)reader_uleb(&values->bytes);

	if (!change && values->has_begun)
		return false;
	values->has_begun = true;
	values->value = (int32_t)((uint32_t)values->value + (change >> 1 ^ -(change & 1)));
	values->start = values->end;
	values->end += (uint64_t)(uint32_t)reader_uleb(&values->bytes) * values->instruction_size;
	return !values->bytes.failed;
}
