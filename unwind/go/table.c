#include "unwind/go/table.h"

#include "unwind/image/image.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define LONGEST_STRING 8192
#define LONGEST_RECORD 256
#define LONGEST_VALUES (256 << 10)
/* In words, from the start of the runtime's record of a module. */
#define MODULE_NAMES 1
#define MODULE_TEXT 22
#define INLINED_INDEX_TABLE 2
#define INLINED_CALLS_DATA 3

static bool read_header(struct unspool_image *image, uint64_t address, struct go_table *table)
{
	uint8_t word = image->arch->word_size, bytes[72];
	struct reader header = reader_over(bytes, image_copy(image, address, bytes, sizeof(bytes)),
					   image->arch->big_endian);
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
		if (table->parts[part] < previous || !image_segment(image, table->parts[part]))
			return false;
		previous = table->parts[part];
	}
	if (header.failed || !count || count > image->file.size / 8)
		return false;
	table->address = address;
	table->function_count = (uint32_t)count;
	return true;
}

/* Passes the address of each word that may hold `value` to `accept`, until that returns true. */
static bool search_words(struct unspool_image *image, uint64_t value, uint64_t mask, bool is_data,
			 bool (*accept)(struct unspool_image *image, uint64_t address))
{
	uint8_t word = image->arch->word_size, block[16384];

	for (size_t i = 0; i < image->segments.count; i++) {
		const struct segment *segment = &image->segments.items[i];
		uint64_t at = segment->address + -segment->address % word;

		if (is_data && !(segment->flags & PF_W))
			continue;
		for (size_t size; at - segment->address < segment->file_size &&
				  (size = image_copy(image, at, block, sizeof(block)));
		     at += size) {
			for (size_t k = 0; k + word <= size; k += word) {
				if ((load_unsigned(block + k, word, image->arch->big_endian) &
				     mask) == value &&
				    accept(image, at + k))
					return true;
			}
		}
	}
	return false;
}

static bool accept_header(struct unspool_image *image, uint64_t address)
{
	return read_header(image, address, &image->go);
}

static bool accept_module(struct unspool_image *image, uint64_t address)
{
	uint8_t word = image->arch->word_size;

	if (image_pointer(image, address + MODULE_NAMES * word) != image->go.parts[GO_NAMES])
		return false;
	image->go.module = address;
	return true;
}

static bool find_header(struct unspool_image *image)
{
	GElf_Shdr header;

	if (elf_section_by_name(image->elf, ".gopclntab", &header) ||
	    elf_section_by_name(image->elf, ".data.rel.ro.gopclntab", &header))
		return accept_header(image, header.sh_addr);
	/* Another linker has merged it into some section, or the sections are stripped. */
	return image->has_go_note &&
	       search_words(image, MAGIC_1_18, 0xfffffffe, false, accept_header);
}

struct go_table *image_go_table(struct unspool_image *image)
{
	struct go_table *table = &image->go;
	uint64_t pointer;

	if (!table->is_sought && find_header(image)) {
		if (!search_words(image, table->address + image->load_bias, UINT64_MAX, true,
				  accept_module) &&
		    (pointer = image_relocation_to(image, table->address)))
			accept_module(image, pointer);
		/* Newer headers leave it out. */
		if (table->module)
			table->text = image_pointer(
				image, table->module + MODULE_TEXT * image->arch->word_size);
	}
	table->is_sought = true;
	return table->function_count ? table : NULL;
}

static struct reader index_at(struct unspool_image *image, uint32_t position)
{
	return image_reader(image, image->go.parts[GO_FUNCTIONS] + UINT64_C(8) * position, 12);
}

/* One of `count` offsets. `absent` if there are too few. */
static uint32_t take_offset(struct reader *record, uint32_t count, uint32_t index, uint32_t absent)
{
	struct reader offsets = *record;

	reader_take(record, UINT64_C(4) * count);
	reader_take(&offsets, 4 * index);
	return index < count && reader_left(&offsets) >= 4 ? (uint32_t)reader_unsigned(&offsets, 4)
							   : absent;
}

bool go_function_at(struct unspool_image *image, uint32_t position, struct go_function *ret)
{
	const struct go_table *table = &image->go;
	struct reader index = index_at(image, position), record;
	uint32_t table_count, data_count;

	*ret = (struct go_function){ .start = table->text + reader_unsigned(&index, 4),
				     .position = position };
	record = image_reader(image, table->parts[GO_FUNCTIONS] + reader_unsigned(&index, 4),
			      LONGEST_RECORD);
	ret->end = table->text + reader_unsigned(&index, 4);
	reader_take(&record, 4);
	ret->name = (uint32_t)reader_unsigned(&record, 4);
	reader_take(&record, 8);
	ret->frame_sizes = (uint32_t)reader_unsigned(&record, 4);
	ret->files = (uint32_t)reader_unsigned(&record, 4);
	ret->lines = (uint32_t)reader_unsigned(&record, 4);
	table_count = (uint32_t)reader_unsigned(&record, 4);
	ret->unit = (uint32_t)reader_unsigned(&record, 4);
	reader_take(&record, table->is_before_1_20 ? 1 : 5);
	ret->flags = reader_byte(&record);
	reader_take(&record, 1);
	data_count = reader_byte(&record);
	if (index.failed || record.failed || ret->start >= ret->end ||
	    !image_code_section(image, ret->start))
		return false;
	ret->inlined_indexes = take_offset(&record, table_count, INLINED_INDEX_TABLE, 0);
	ret->inlined_calls = take_offset(&record, data_count, INLINED_CALLS_DATA, UINT32_MAX);
	return true;
}

bool go_function_find(struct unspool_image *image, uint64_t address, struct go_function *ret)
{
	const struct go_table *table = image_go_table(image);
	uint32_t low = 0, high = table ? table->function_count : 0;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		struct reader index = index_at(image, middle);

		if (table->text + reader_unsigned(&index, 4) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && go_function_at(image, low - 1, ret) && address < ret->end;
}

const char *go_string(struct unspool_image *image, enum go_part part, uint32_t offset)
{
	struct reader text = image_reader(image, image->go.parts[part] + offset, LONGEST_STRING);

	return reader_string(&text);
}

struct go_values go_values_of(struct unspool_image *image, const struct go_function *function,
			      uint32_t offset)
{
	/* An entry takes at most ten bytes, and covers at least one. */
	size_t size = offset ? MIN((function->end - function->start) * 10 + 1, LONGEST_VALUES) : 0;

	return (struct go_values){ .bytes = image_reader(image, image->go.parts[GO_VALUES] + offset,
							 size),
				   .end = function->start,
				   .value = -1,
				   .instruction_size = image->go.instruction_size };
}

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
