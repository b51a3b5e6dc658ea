#include "profiler/names/line_table.h"

#include <dwarf.h>
#include <stdlib.h>

#include "profiler/base/by_address.h"
#include "report/model/varint.h"

/* Linkers move the rows of dropped code to 0 or 1, or to the top, where they wrap around. */
#define LOWEST_ADDRESS 2
/* A backward search for sequences that cover an address gives up after this many that do not. */
#define MAX_MISSES 8

struct sequence {
	uint64_t start;
	uint64_t end;
	guint first_row;
	guint row_count;
};

struct line_table {
	GArray *sequences;
	GArray *rows;
};

struct machine {
	struct line_table *table;
	struct number_reader in;
	bool big_endian;
	uint8_t instruction_size;
	int8_t line_base;
	uint8_t line_range;
	uint8_t opcode_base;
	const uint8_t *operand_counts;
	struct line_row row;
	guint first_row;
};

static uint64_t take_fixed(struct machine *machine, uint64_t size)
{
	struct number_reader *in = &machine->in;
	uint64_t number = 0;

	in->overrun |= size > sizeof(number) || size > (uint64_t)(in->end - in->at);
	for (unsigned i = 0; !in->overrun && i < size; i++)
		number |= (uint64_t)*in->at++ << 8 * (machine->big_endian ? size - 1 - i : i);
	return number;
}

static uint64_t take_signed(struct number_reader *in)
{
	const uint8_t *start = in->at;
	uint64_t number = take_number(in);
	size_t bits = 7 * (size_t)(in->at - start);

	return !in->overrun && bits < 64 && (in->at[-1] & 0x40) ? number | UINT64_MAX << bits
								: number;
}

/* Skips the directories and files, which libdw reads. */
static bool read_header(struct machine *machine)
{
	struct number_reader *in = &machine->in;
	uint64_t length = take_fixed(machine, 4), version, header_length;
	bool is_dwarf64 = length == UINT32_MAX;
	const uint8_t *program;

	length = is_dwarf64 ? take_fixed(machine, 8) : length;
	in->end = in->at + MIN(length, (uint64_t)(in->end - in->at));
	version = take_fixed(machine, 2);
	take_fixed(machine, version >= 5 ? 2 : 0);
	header_length = take_fixed(machine, is_dwarf64 ? 8 : 4);
	program = in->at + MIN(header_length, (uint64_t)(in->end - in->at));
	machine->instruction_size = (uint8_t)take_fixed(machine, 1);
	take_fixed(machine, version >= 4 ? 2 : 1);
	machine->line_base = (int8_t)take_fixed(machine, 1);
	machine->line_range = (uint8_t)take_fixed(machine, 1);
	machine->opcode_base = (uint8_t)take_fixed(machine, 1);
	machine->operand_counts = in->at - 1;
	if (in->overrun || version < 2 || version > 5 || !machine->line_range ||
	    program - machine->operand_counts < machine->opcode_base)
		return false;
	in->at = program;
	return true;
}

static void begin_sequence(struct machine *machine)
{
	machine->row = (struct line_row){ .file = 1, .line = 1 };
	machine->first_row = machine->table->rows->len;
}

static void end_sequence(struct machine *machine)
{
	GArray *rows = machine->table->rows;
	struct sequence sequence = { 0, machine->row.address, machine->first_row,
				     rows->len - machine->first_row };

	if (sequence.row_count)
		sequence.start = g_array_index(rows, struct line_row, sequence.first_row).address;
	if (sequence.start >= LOWEST_ADDRESS && sequence.start < sequence.end)
		g_array_append_val(machine->table->sequences, sequence);
	else
		g_array_set_size(rows, sequence.first_row);
	begin_sequence(machine);
}

static void run_extended(struct machine *machine)
{
	struct number_reader body = take_run(&machine->in), rest = machine->in;
	uint64_t opcode;

	machine->in = body;
	opcode = take_fixed(machine, 1);
	if (opcode == DW_LNE_end_sequence)
		end_sequence(machine);
	else if (opcode == DW_LNE_set_address)
		machine->row.address = take_fixed(machine, (uint64_t)(body.end - machine->in.at));
	machine->in = rest;
}

static void run_instruction(struct machine *machine)
{
	uint8_t opcode = (uint8_t)take_fixed(machine, 1);
	struct line_row *row = &machine->row;

	if (opcode && opcode >= machine->opcode_base) {
		opcode -= machine->opcode_base;
		row->address +=
			(uint64_t)(opcode / machine->line_range) * machine->instruction_size;
		row->line += (uint32_t)(machine->line_base + opcode % machine->line_range);
		opcode = DW_LNS_copy;
	}
	switch (opcode) {
	case 0:
		run_extended(machine);
		break;
	case DW_LNS_copy:
		g_array_append_val(machine->table->rows, *row);
		break;
	case DW_LNS_advance_pc:
		row->address += take_number(&machine->in) * machine->instruction_size;
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)take_signed(&machine->in);
		break;
	case DW_LNS_set_file:
		row->file = (uint32_t)take_number(&machine->in);
		break;
	case DW_LNS_const_add_pc:
		row->address += (uint64_t)((255 - machine->opcode_base) / machine->line_range) *
				machine->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += take_fixed(machine, 2);
		break;
	default:
		for (uint8_t i = 0; i < machine->operand_counts[opcode]; i++)
			take_number(&machine->in);
	}
}

struct line_table *line_table_read(const uint8_t *program, size_t size, bool big_endian)
{
	struct line_table table = { g_array_new(false, false, sizeof(struct sequence)),
				    g_array_new(false, false, sizeof(struct line_row)) };
	struct machine machine = { &table, { program, program + size }, big_endian };

	begin_sequence(&machine);
	machine.in.overrun = !read_header(&machine);
	while (machine.in.at < machine.in.end && !machine.in.overrun)
		run_instruction(&machine);
	g_array_sort(table.sequences, compare_starts);
	return g_memdup2(&table, sizeof(table));
}

void line_table_free(struct line_table *table)
{
	g_array_unref(table->sequences);
	g_array_unref(table->rows);
	g_free(table);
}

/* The last row at or before the address, or else the first. */
static const struct line_row *row_at(const struct line_table *table,
				     const struct sequence *sequence, uint64_t address)
{
	const struct line_row *rows =
		&g_array_index(table->rows, struct line_row, sequence->first_row);
	guint low = 0, high = sequence->row_count;

	while (high - low > 1) {
		guint middle = low + (high - low) / 2;

		*(rows[middle].address <= address ? &low : &high) = middle;
	}
	return &rows[low];
}

/* Of the rows at a function's entry, the first is its opening line. Later ones may be inlined
 * code's. */
static uint32_t opening_line(const struct line_table *table, const struct sequence *sequence,
			     uint64_t entry)
{
	const struct line_row *row = row_at(table, sequence, entry),
			      *first = &g_array_index(table->rows, struct line_row,
						      sequence->first_row);

	while (row > first && row[-1].address == row->address)
		row--;
	return row->line;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
				       uint64_t entry, uint32_t declared_line)
{
	const struct sequence *best = NULL;
	long long least = LLONG_MAX;

	for (guint after = count_starting_by(table->sequences, address), misses = 0;
	     after > 0 && misses < MAX_MISSES; after--) {
		const struct sequence *sequence =
			&g_array_index(table->sequences, struct sequence, after - 1);
		long long distance;

		if (address >= sequence->end) {
			misses++;
			continue;
		}
		distance = llabs((long long)opening_line(table, sequence, entry) - declared_line);
		if (distance < least) {
			least = distance;
			best = sequence;
		}
	}
	return best ? row_at(table, best, address) : NULL;
}
