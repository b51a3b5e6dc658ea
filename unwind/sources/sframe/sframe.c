#include "unwind/sources/sframe/sframe.h"

#define MAGIC 0xdee2
#define HEADER_SIZE 28
/* SFRAME_F_FDE_FUNC_START_PCREL */
#define STARTS_ARE_SELF_RELATIVE 4
#define VERSION_1_PERIOD 16
#define LARGEST_ROW (4 + 1 + 15 * 4)
#define ATTRIBUTES_SIZE 5
#define MAX_ROWS (1 << 20)

/* Reads an FDE. In version 3, its later fields lie before its rows. False if it is cut short. */
static bool read_function(struct object *object, struct reader *entry, uint8_t version,
			  struct sframe_function *function)
{
	struct reader attributes;
	uint8_t info, type = 0;

	function->start += (uint64_t)reader_signed(entry, version < 3 ? 4 : 8);
	function->end = function->start + reader_unsigned(entry, 4);
	function->rows += reader_unsigned(entry, 4);
	attributes = version < 3 ? *entry : object_reader(object, function->rows, ATTRIBUTES_SIZE);
	function->rows += version < 3 ? 0 : ATTRIBUTES_SIZE;
	function->row_count = (uint32_t)reader_unsigned(&attributes, version < 3 ? 4 : 2);
	info = reader_byte(&attributes);
	if (version >= 3)
		type = reader_byte(&attributes) & 31;
	function->row_start_size = (uint8_t)(1 << (info & 3));
	/* SFRAME_FDE_TYPE_PCMASK */
	if (info & 16)
		function->period = version == 1 ? VERSION_1_PERIOD : reader_byte(&attributes);
	function->is_flexible = type == 1;
	function->is_signal_frame = version >= 3 && (info & 128);
	if (type > 1)
		function->row_count = 0;
	return !entry->failed && !attributes.failed;
}

static void build_index(struct sframe_table *table)
{
	struct object *object = table->object;
	struct reader header = object_reader(object, object->sections.sframe, HEADER_SIZE);
	uint64_t magic = reader_unsigned(&header, 2), body, at, count, rows;
	uint8_t version = reader_byte(&header), flags = reader_byte(&header),
		entry_size = version == 1   ? 17
			     : version == 2 ? 20
					    : 16;

	reader_byte(&header);
	table->fp_offset = (int8_t)reader_signed(&header, 1);
	table->return_offset = (int8_t)reader_signed(&header, 1);
	body = object->sections.sframe + HEADER_SIZE + reader_byte(&header);
	count = reader_unsigned(&header, 4);
	reader_take(&header, 8);
	at = body + reader_unsigned(&header, 4);
	rows = body + reader_unsigned(&header, 4);
	if (header.failed || magic != MAGIC || version < 1 || version > 3)
		return;
	for (; count > 0; count--, at += entry_size) {
		struct reader entry = object_reader(object, at, entry_size);
		struct sframe_function function = { flags & STARTS_ARE_SELF_RELATIVE
							    ? at
							    : object->sections.sframe,
						    .rows = rows };

		if (!read_function(object, &entry, version, &function) ||
		    (function.row_count <= MAX_ROWS &&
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

static struct place return_address_at(const struct unspool_arch *arch, int64_t offset)
{
	if (offset || arch->link == NO_REGISTER)
		return (struct place){ .kind = PLACE_AT_CFA, .offset = offset };
	return (struct place){ .kind = PLACE_REGISTER, .base = arch->link };
}

/*
 * Takes a control word and an offset. The word has "based on a register, not the CFA" in bit 0,
 * "dereferenced" in bit 1, and the register from bit 3 on. A lone 0 stands for no place.
 */
static struct place take_flexible_place(const int64_t **next, uint8_t size)
{
	uint64_t control = (uint64_t) * (*next)++ & (UINT64_MAX >> (64 - 8 * size));
	static const uint8_t kinds[] = { PLACE_CFA, PLACE_REGISTER, PLACE_AT_CFA,
					 PLACE_AT_REGISTER };

	if (!control)
		return (struct place){ .kind = PLACE_UNDEFINED };
	return (struct place){ .kind = kinds[control & 3],
			       .base = control & 1 ? (uint8_t)MIN(control >> 3, NO_REGISTER) : 0,
			       .offset = *(*next)++ };
}

/* The words give the CFA, the return address and the frame pointer, as far as they go. */
static void read_flexible_rule(const struct sframe_table *table, const int64_t *words, uint8_t size,
			       struct rule *rule)
{
	const struct unspool_arch *arch = table->object->arch;
	struct place fp;

	rule->cfa = take_flexible_place(&words, size);
	rule->return_address = take_flexible_place(&words, size);
	fp = take_flexible_place(&words, size);
	if (rule_is_root(rule))
		rule->return_address = return_address_at(arch, table->return_offset);
	if (fp.kind != PLACE_UNDEFINED)
		rule_save(rule, arch->fp, fp);
}

/*
 * Reads an FRE after its start address. Its info byte has the CFA's base register in bit 0, the
 * number of offsets in bits 1 to 4, and their size in bits 5 and 6. No offsets mark a root.
 */
static void read_rule(const struct sframe_table *table, const struct sframe_function *function,
		      struct reader *row, struct rule *rule)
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
	if (!count || row->failed)
		return;
	rule->flags = function->is_signal_frame ? RULE_SIGNAL_FRAME : 0;
	rule_lose(rule, arch->callee_saved & ~REGISTER_BIT(arch->fp));
	if (function->is_flexible) {
		read_flexible_rule(table, offsets, size, rule);
		return;
	}
	return_offset = table->return_offset ?: *next++;
	fp_offset = table->fp_offset ?: *next;
	rule->cfa = (struct place){ .kind = PLACE_REGISTER,
				    .base = fre_info & 1 ? arch->sp : arch->fp,
				    .offset = offsets[0] };
	rule->return_address = return_address_at(arch, return_offset);
	/* A slot below the stack pointer has been popped. */
	if (fp_offset && (rule->cfa.base != arch->sp || offsets[0] + fp_offset >= 0))
		rule_save(rule, arch->fp,
			  (struct place){ .kind = PLACE_AT_CFA, .offset = fp_offset });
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

			read_rule(table, function, &rows, &rule);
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
