/* DWARF 5, sections 7.3.5 and 7.28, and the GNU extension of DWARF 4 that it grew from. */
#include "profiler/names/dwarf_package.h"

#include <dwarf.h>

#include "profiler/binaries/debug_file.h"
#include "report/model/varint.h"

/* The index's columns. Version 2 has no range lists, and gives their number to macros. */
enum { COLUMN_INFO = 1, COLUMN_ABBREV = 3, COLUMN_STRING_OFFSETS = 6, COLUMN_RANGE_LISTS = 8 };

#define INDEX_HEADER_SIZE 16
#define STRING_OFFSETS_HEADER_SIZE 8
#define RANGE_LISTS_HEADER_SIZE 12

struct section {
	uint8_t *bytes;
	size_t size;
};

/* Where one unit's parts of the shared sections begin. */
struct unit {
	Dwarf_Half version;
	uint8_t address_size;
	uint64_t string_offsets;
	uint64_t addresses;
	uint64_t ranges;
	uint64_t base_address;
};

struct dwarf_package {
	bool is_big_endian;
	struct section index, info, strings, string_offsets, range_lists;
	/* The program's. */
	struct section addresses, ranges;
	uint64_t columns, rows, slots;
	Dwarf *dwarf;
	/* By Dwarf_CU. */
	GHashTable *units;
};

static struct section section_named(Elf *elf, const char *name)
{
	Elf_Data *data = elf_getdata(find_section(elf, name), NULL);

	return data && data->d_buf ? (struct section){ data->d_buf, data->d_size }
				   : (struct section){ 0 };
}

/* Reading from it past the section's end sets `overrun`. */
static struct number_reader reader_at(struct section section, uint64_t offset)
{
	if (offset >= section.size)
		return (struct number_reader){ .overrun = true };
	return (struct number_reader){ section.bytes + offset, section.bytes + section.size };
}

static uint64_t take_fixed(const struct dwarf_package *package, struct number_reader *in,
			   size_t size)
{
	uint64_t number = 0;

	in->overrun |= size > sizeof(number) || size > (size_t)(in->end - in->at);
	for (size_t i = 0; i < size && !in->overrun; i++)
		number |= (uint64_t)*in->at++ << 8 * (package->is_big_endian ? size - 1 - i : i);
	return number;
}

/* 0 past the end. */
static uint64_t fixed_at(const struct dwarf_package *package, struct section section,
			 uint64_t offset, size_t size)
{
	struct number_reader in = reader_at(section, offset);

	return take_fixed(package, &in, size);
}

/* Where the unit of that row, counted from 1, has its part of a section. */
static uint64_t contribution(const struct dwarf_package *package, uint64_t row, uint64_t column)
{
	uint64_t table = INDEX_HEADER_SIZE + package->slots * 12;

	for (uint64_t i = 0; i < package->columns; i++) {
		if (fixed_at(package, package->index, table + i * 4, 4) == column)
			return fixed_at(package, package->index,
					table + (row * package->columns + i) * 4, 4);
	}
	return 0;
}

/* A unit's header counts from the unit's own abbreviations, and libdw from the section's start. */
static void relocate_abbreviations(struct dwarf_package *package, uint64_t row)
{
	uint64_t unit = contribution(package, row, COLUMN_INFO);
	uint64_t field = unit + (fixed_at(package, package->info, unit + 4, 2) >= 5 ? 8 : 6);
	uint32_t offset = (uint32_t)(fixed_at(package, package->info, field, 4) +
				     contribution(package, row, COLUMN_ABBREV));

	offset = package->is_big_endian ? GUINT32_TO_BE(offset) : GUINT32_TO_LE(offset);
	if (field + sizeof(offset) <= package->info.size)
		memcpy(package->info.bytes + field, &offset, sizeof(offset));
}

/*
 * With an index in sight, an older libdw would ignore the .dwo sections, and a newer one would add
 * the contributions a second time.
 */
static void hide_indexes(Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header = { 0 };

		if (g_str_has_suffix(section_name(elf, section, &header), ".dwo"))
			continue;
		header.sh_name = 0;
		gelf_update_shdr(section, &header);
	}
}

struct dwarf_package *dwarf_package_open(Elf *elf, Elf *program)
{
	struct dwarf_package package = {
		.index = section_named(elf, ".debug_cu_index"),
		.info = section_named(elf, ".debug_info.dwo"),
		.strings = section_named(elf, ".debug_str.dwo"),
		.string_offsets = section_named(elf, ".debug_str_offsets.dwo"),
		.range_lists = section_named(elf, ".debug_rnglists.dwo"),
		.addresses = section_named(program, ".debug_addr"),
		.ranges = section_named(program, ".debug_ranges"),
	};

	if (!package.index.size)
		return NULL;
	package.is_big_endian = elf_getident(elf, NULL)[EI_DATA] == ELFDATA2MSB;
	package.columns = fixed_at(&package, package.index, 4, 4);
	package.rows = fixed_at(&package, package.index, 8, 4);
	package.slots = fixed_at(&package, package.index, 12, 4);
	if (package.columns > COLUMN_RANGE_LISTS || package.rows > package.slots ||
	    package.slots * 12 > package.index.size)
		return NULL;
	for (uint64_t row = 1; row <= package.rows; row++)
		relocate_abbreviations(&package, row);
	hide_indexes(elf);
	package.dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	if (!package.dwarf)
		return NULL;
	package.units = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return g_memdup2(&package, sizeof(package));
}

void dwarf_package_free(struct dwarf_package *package)
{
	dwarf_end(package->dwarf);
	g_hash_table_unref(package->units);
	g_free(package);
}

/* 0 if the index lacks the unit. */
static uint64_t find_row(const struct dwarf_package *package, uint64_t id)
{
	uint64_t mask = package->slots - 1, step = (id >> 32 & mask) | 1;

	for (uint64_t tries = 0, slot = id & mask; tries < package->slots;
	     tries++, slot = (slot + step) & mask) {
		uint64_t row = fixed_at(package, package->index,
					INDEX_HEADER_SIZE + package->slots * 8 + slot * 4, 4);

		if (!row ||
		    fixed_at(package, package->index, INDEX_HEADER_SIZE + slot * 8, 8) == id)
			return row;
	}
	return 0;
}

/* The number in an attribute, whatever it indexes. libdw reads it if it is called a constant. */
static bool read_number(Dwarf_Attribute attribute, Dwarf_Word *ret)
{
	unsigned form = attribute.form;

	attribute.code = DW_AT_const_value;
	if (form == DW_FORM_sec_offset)
		attribute.form = DW_FORM_data4;
	else if (form >= DW_FORM_strx1 && form <= DW_FORM_strx4)
		attribute.form = form - DW_FORM_strx1 + DW_FORM_addrx1;
	else if (form == DW_FORM_strx || form == DW_FORM_GNU_str_index || form == DW_FORM_rnglistx)
		attribute.form = DW_FORM_udata;
	return dwarf_formudata(&attribute, ret) == 0;
}

static uint64_t number_or_zero(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_attr(die, name, &attribute) && read_number(attribute, &number) ? number : 0;
}

bool dwarf_package_unit(struct dwarf_package *package, Dwarf_Die *skeleton, Dwarf_Die *ret)
{
	struct unit unit = { 0 };
	uint64_t id, row, start;
	size_t header_size;
	Dwarf_Off next;

	if (dwarf_cu_info(skeleton->cu, &unit.version, NULL, NULL, NULL, &id, &unit.address_size,
			  NULL) != 0 ||
	    !(row = find_row(package, id)))
		return false;
	start = contribution(package, row, COLUMN_INFO);
	if (dwarf_nextcu(package->dwarf, start, &next, &header_size, NULL, NULL, NULL) != 0 ||
	    !dwarf_offdie(package->dwarf, start + header_size, ret))
		return false;
	unit.string_offsets = contribution(package, row, COLUMN_STRING_OFFSETS) +
			      (unit.version >= 5 ? STRING_OFFSETS_HEADER_SIZE : 0);
	unit.addresses = number_or_zero(skeleton, DW_AT_addr_base)
				 ?: number_or_zero(skeleton, DW_AT_GNU_addr_base);
	unit.ranges = unit.version >= 5 ? contribution(package, row, COLUMN_RANGE_LISTS)
					: number_or_zero(skeleton, DW_AT_GNU_ranges_base);
	if (dwarf_hasattr(skeleton, DW_AT_low_pc))
		dwarf_lowpc(skeleton, &unit.base_address);
	g_hash_table_insert(package->units, ret->cu, g_memdup2(&unit, sizeof(unit)));
	return true;
}

bool dwarf_package_has(const struct dwarf_package *package, const Dwarf_Die *die)
{
	return package && g_hash_table_contains(package->units, die->cu);
}

const char *dwarf_package_text(const struct dwarf_package *package, Dwarf_Attribute *attribute)
{
	const struct unit *unit = g_hash_table_lookup(package->units, attribute->cu);
	struct number_reader in;
	Dwarf_Word index;

	if (attribute->form == DW_FORM_string || !read_number(*attribute, &index))
		return dwarf_formstring(attribute);
	in = reader_at(package->string_offsets, unit->string_offsets + index * 4);
	index = take_fixed(package, &in, 4);
	if (in.overrun || index >= package->strings.size ||
	    !memchr(package->strings.bytes + index, 0, package->strings.size - index))
		return NULL;
	return (const char *)package->strings.bytes + index;
}

static uint64_t indexed_address(const struct dwarf_package *package, const struct unit *unit,
				uint64_t index)
{
	return fixed_at(package, package->addresses, unit->addresses + index * unit->address_size,
			unit->address_size);
}

bool dwarf_package_low_pc(const struct dwarf_package *package, Dwarf_Die *die, uint64_t *ret)
{
	if (!dwarf_hasattr(die, DW_AT_low_pc))
		return false;
	*ret = indexed_address(package, g_hash_table_lookup(package->units, die->cu),
			       number_or_zero(die, DW_AT_low_pc));
	return true;
}

static void read_old_ranges(const struct dwarf_package *package, const struct unit *unit,
			    uint64_t offset, GArray *ranges)
{
	struct number_reader in = reader_at(package->ranges, unit->ranges + offset);
	uint64_t base = unit->base_address,
		 new_base = unit->address_size == 4 ? UINT32_MAX : UINT64_MAX;

	for (;;) {
		uint64_t start = take_fixed(package, &in, unit->address_size),
			 end = take_fixed(package, &in, unit->address_size);

		if (in.overrun || (!start && !end))
			return;
		if (start == new_base)
			base = end;
		else
			g_array_append_val(ranges,
					   ((struct code_range){ base + start, base + end }));
	}
}

/* A split unit has no relocations, so its lists hold only indexes and offsets. */
static void read_range_list(const struct dwarf_package *package, const struct unit *unit,
			    uint64_t offset, GArray *ranges)
{
	struct number_reader in = reader_at(package->range_lists, unit->ranges + offset);

	for (uint64_t base = unit->base_address;;) {
		uint64_t kind = take_fixed(package, &in, 1), first = take_number(&in), second;
		struct code_range range = { indexed_address(package, unit, first) };

		if (kind == DW_RLE_base_addressx) {
			base = range.start;
			continue;
		}
		second = take_number(&in);
		if (in.overrun || kind == DW_RLE_end_of_list || kind > DW_RLE_offset_pair)
			return;
		if (kind == DW_RLE_offset_pair)
			range = (struct code_range){ base + first, base + second };
		else if (kind == DW_RLE_startx_length)
			range.end = range.start + second;
		else
			range.end = indexed_address(package, unit, second);
		g_array_append_val(ranges, range);
	}
}

void dwarf_package_ranges(const struct dwarf_package *package, Dwarf_Die *die, GArray *ranges)
{
	const struct unit *unit = g_hash_table_lookup(package->units, die->cu);
	Dwarf_Attribute attribute;
	struct code_range range;
	Dwarf_Word offset;

	if (dwarf_hasattr(die, DW_AT_high_pc) && dwarf_package_low_pc(package, die, &range.start)) {
		range.end = range.start + number_or_zero(die, DW_AT_high_pc);
		g_array_append_val(ranges, range);
		return;
	}
	if (!dwarf_attr(die, DW_AT_ranges, &attribute) || !read_number(attribute, &offset))
		return;
	if (attribute.form == DW_FORM_rnglistx)
		offset = RANGE_LISTS_HEADER_SIZE +
			 fixed_at(package, package->range_lists,
				  unit->ranges + RANGE_LISTS_HEADER_SIZE + offset * 4, 4);
	(unit->version >= 5 ? read_range_list : read_old_ranges)(package, unit, offset, ranges);
}
