#include "unwind/sources/sframe/sframe.h"

#define MAGIC 0xdee2
#define HEADER_SIZE 28
/* SFRAME_F_FDE_FUNC_START_PCREL */
#define STARTS_ARE_SELF_RELATIVE 4
#define VERSION_1_PERIOD 16
#define LARGEST_ROW (4 + 1 + 15 * 4)
#define MAX_ROWS (1 << 20)

static void build_index(struct sframe_table *table)
{
	struct object *object = table->object;
	struct reader header = object_reader(object, object->sections.sframe, HEADER_SIZE);
	uint64_t magic = reader_unsigned(&header, 2), body, at, count, rows;
	uint8_t version = reader_byte(&header), flags = reader_byte(&header),
		entry_size = version == 1 ? 17 : 20;

	reader_byte(&header);
	table->fp_offset = (int8_t)reader_signed(&header, 1);
	table->return_offset = (int8_t)reader_signed(&header, 1);
	body = object->sections.sframe + HEADER_SIZE + reader_byte(&header);
	count = reader_unsigned(&header, 4);
	reader_take(&header, 8);
	at = body + reader_unsigned(&header, 4);
	rows = body + reader_unsigned(&header, 4);
	if (header.failed || magic != MAGIC || version < 1 || version > 2)
		return;
	for (; count > 0; count--, at += entry_size) {
		struct reader entry = object_reader(object, at, entry_size);
		struct sframe_function function = {
			(flags & STARTS_ARE_SELF_RELATIVE ? at : object->sections.sframe) +
			(uint64_t)reader_signed(&entry, 4)
		};
		uint8_t func_info;

		function.end = function.start + reader_unsigned(&entry, 4);
		function.rows = rows + reader_unsigned(&entry, 4);
		function.row_count = (uint32_t)reader_unsigned(&entry, 4);
		func_info = reader_byte(&entry);
		function.row_start_size = (uint8_t)(1 << (func_info & 3));
		/* SFRAME_FDE_TYPE_PCMASK */
		if (func_info & 16)
			function.period = version == 1 ? VERSION_1_PERIOD : reader_byte(&entry);
		if (entry.failed || (function.row_count <= MAX_ROWS &&
				     object_code_section(object, function.end - 1) &&
				     !vector_push(&table->functions, function)))
			break;
	}
	vector_sort(&table->functions, compare_keys);
}

const struct sframe_function *sframe_find(struct sframe_table *table, uint64_t address,
					  struct span *span)
{
	const struct sframe_function *function;
	size_t after;

	if (table->object->sections.sframe && !table->is_indexed)
		build_index(table);
	table->is_indexed = true;
	after = span_cut_by_vector(span, address, &table->functions);
	if (!after)
		return NULL;
	function = &table->functions.items[after - 1];
	span_cut(span, address, function->end);
	return address < function->end ? function : NULL;
}

/*
 * Reads an FRE after its start address. Its info byte has the CFA's base register in bit 0, the
 * number of offsets in bits 1 to 4, and their size in bits 5 and 6. No offsets mark a root.
 */
static void read_rule(const struct sframe_table *table, struct reader *row, struct rule *rule)
{
	const struct unspool_arch *arch = table->object->arch;
	uint8_t fre_info = reader_byte(row), count = fre_info >> 1 & 15,
		size = (uint8_t)(1 << (fre_info >> 5 & 3));
	/*
	 * The CFA's offset, then the return address's and the frame pointer's unless they are
	 * fixed.
	 */
	int64_t offsets[16] = { 0 }, *next = offsets + 1, return_offset, fp_offset;

	row->failed |= size > 4;
	for (uint8_t i = 0; i < count && !row->failed; i++)
		offsets[i] = reader_signed(row, size);
	rule_init(rule, SOURCE_SFRAME);
	if (!count)
		return;
	return_offset = table->return_offset ?: *next++;
	fp_offset = table->fp_offset ?: *next;
	rule->cfa = (struct place){ .kind = PLACE_REGISTER,
				    .base = fre_info & 1 ? arch->sp : arch->fp,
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

struct profile *sframe_build_profile(struct sframe_table *table,
				     const struct sframe_function *function, struct rule_set *rules)
{
	struct profile_builder builder = { 0 };
	uint64_t previous = function->start, rows_left = MAX_ROWS;

	for (uint64_t base = function->start;
	     base < function->end && function->row_count && rows_left;
	     base = function->period ? base + function->period : function->end) {
		struct reader rows = object_reader(table->object, function->rows,
						   (size_t)function->row_count * LARGEST_ROW);

		for (uint32_t i = 0; i < function->row_count && rows_left; i++) {
			uint64_t start = base + reader_unsigned(&rows, function->row_start_size);
			struct rule rule;

			read_rule(table, &rows, &rule);
			rows_left = rows.failed || start < previous ? 0 : rows_left - 1;
			previous = MIN(MAX(previous, start), function->end);
			profile_add_rule(&builder, rules, previous, rows_left ? &rule : NULL);
		}
	}
	return profile_finish(&builder, function->start, function->end);
}

void sframe_table_clear(struct sframe_table *table)
{
	free(table->functions.items);
}
