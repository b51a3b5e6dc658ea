#include "unwind/cfi/sframe.h"

#include "unwind/image/image.h"

#define MAGIC 0xdee2
#define HEADER_SIZE 28
#define STARTS_ARE_SELF_RELATIVE 4
#define VERSION_1_PERIOD 16
#define LARGEST_ROW (4 + 1 + 15 * 4)
#define MAX_ROWS (1 << 20)

static void build_index(struct unspool_image *image, struct sframe_table *table)
{
	struct reader header = image_reader(image, table->address, HEADER_SIZE);
	uint64_t magic = reader_unsigned(&header, 2), body, at, count, rows;
	uint8_t version = reader_byte(&header), flags = reader_byte(&header),
		entry_size = version == 1 ? 17 : 20;

	reader_byte(&header);
	table->fp_offset = (int8_t)reader_signed(&header, 1);
	table->return_offset = (int8_t)reader_signed(&header, 1);
	body = table->address + HEADER_SIZE + reader_byte(&header);
	count = reader_unsigned(&header, 4);
	reader_take(&header, 8);
	at = body + reader_unsigned(&header, 4);
	rows = body + reader_unsigned(&header, 4);
	if (header.failed || magic != MAGIC || version < 1 || version > 2)
		return;
	for (; count > 0; count--, at += entry_size) {
		struct reader entry = image_reader(image, at, entry_size);
		struct sframe_function function = {
			(flags & STARTS_ARE_SELF_RELATIVE ? at : table->address) +
			(uint64_t)reader_signed(&entry, 4)
		};
		uint8_t kind;

		function.end = function.start + reader_unsigned(&entry, 4);
		function.rows = rows + reader_unsigned(&entry, 4);
		function.row_count = (uint32_t)reader_unsigned(&entry, 4);
		kind = reader_byte(&entry);
		function.row_start_size = (uint8_t)(1 << (kind & 3));
		if (kind & 16)
			function.period = version == 1 ? VERSION_1_PERIOD : reader_byte(&entry);
		if (entry.failed || (function.row_count <= MAX_ROWS &&
				     image_code_section(image, function.end - 1) &&
				     !vector_push(&table->functions, function)))
			break;
	}
	vector_sort(&table->functions, compare_keys);
}

const struct sframe_function *sframe_find(struct unspool_image *image, uint64_t address)
{
	struct sframe_table *table = &image->sframe;
	size_t after;

	if (table->address && !table->is_indexed)
		build_index(image, table);
	table->is_indexed = true;
	after = vector_count_up_to(&table->functions, address);
	return after && address < table->functions.items[after - 1].end
		       ? &table->functions.items[after - 1]
		       : NULL;
}

static void read_rule(struct unspool_image *image, struct reader *row, struct rule *rule)
{
	const struct unspool_arch *arch = image->arch;
	uint8_t shape = reader_byte(row), count = shape >> 1 & 15,
		size = (uint8_t)(1 << (shape >> 5 & 3));
	/* The CFA, then those of the return address and the frame pointer that are not fixed. */
	int64_t offsets[16] = { 0 }, *next = offsets + 1, return_offset, fp_offset;

	row->failed |= size > 4;
	for (uint8_t i = 0; i < count && !row->failed; i++)
		offsets[i] = reader_signed(row, size);
	rule_init(rule, SOURCE_SFRAME);
	if (!count)
		return;
	return_offset = image->sframe.return_offset ?: *next++;
	fp_offset = image->sframe.fp_offset ?: *next;
	rule->cfa = (struct place){ .kind = PLACE_REGISTER,
				    .base = shape & 1 ? arch->sp : arch->fp,
				    .offset = offsets[0] };
	if (return_offset || arch->link == NO_REGISTER)
		rule->return_address =
			(struct place){ .kind = PLACE_AT_CFA, .offset = return_offset };
	else
		rule->return_address = (struct place){ .kind = PLACE_REGISTER, .base = arch->link };
	/* A slot below the stack pointer has been popped. */
	if (fp_offset && (rule->cfa.base != arch->sp || offsets[0] + fp_offset >= 0))
		rule_save(rule, arch->fp,
			  (struct place){ .kind = PLACE_AT_CFA, .offset = fp_offset });
	rule_lose(rule, arch->callee_saved & ~REGISTER_BIT(arch->fp));
}

struct profile *sframe_build_profile(struct unspool_image *image,
				     const struct sframe_function *function)
{
	struct profile_builder builder = { 0 };
	uint64_t previous = function->start, rows_left = MAX_ROWS;

	for (uint64_t base = function->start;
	     base < function->end && function->row_count && rows_left;
	     base = function->period ? base + function->period : function->end) {
		struct reader rows = image_reader(image, function->rows,
						  (size_t)function->row_count * LARGEST_ROW);

		for (uint32_t i = 0; i < function->row_count && rows_left; i++) {
			uint64_t start = base + reader_unsigned(&rows, function->row_start_size);
			const struct rule *stored;
			struct rule rule;

			read_rule(image, &rows, &rule);
			rows_left = rows.failed || start < previous ? 0 : rows_left - 1;
			stored = rows_left ? rule_set_intern(&image->rules, &rule) : NULL;
			previous = MIN(MAX(previous, start), function->end);
			profile_add_row(&builder, previous, stored);
		}
	}
	return profile_finish(&builder, function->start, function->end);
}
