#include "unwind/sources/cfi/table.h"

#include <dwarf.h>

#define MAX_ENTRY_SIZE (16 << 20)
#define LONGEST_LENGTH_FIELD 12
#define LONGEST_HEADER 24

static uint64_t reader_address(const struct cfi_reader *reader)
{
	return reader->end_address - reader_left(&reader->bytes);
}

static struct cfi_reader reader_for(const struct cfi_table *table, const uint8_t *bytes,
				    uint64_t address, size_t size)
{
	return (struct cfi_reader){
		.bytes = reader_over(bytes, size, table->object->arch->big_endian),
		.table = table,
		.end_address = address + size,
		.data_base = table->object->sections.got,
	};
}

struct cfi_reader cfi_reader_at(const struct cfi_table *table, uint64_t address, size_t size)
{
	const uint8_t *bytes = object_load(table->object, address, &size);

	return reader_for(table, bytes, address, size);
}

static struct cfi_reader reader_in_table(const struct cfi_table *table, uint64_t offset,
					 uint64_t size)
{
	if (offset >= table->size)
		return reader_for(table, NULL, 0, 0);
	size = MIN(size, table->size - offset);
	if (table->bytes)
		return reader_for(table, table->bytes + offset, offset, size);
	return cfi_reader_at(table, table->address + offset, size);
}

static uint64_t read_number(struct reader *bytes, uint8_t encoding, size_t word_size)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_signed:
		return reader_unsigned(bytes, word_size);
	case DW_EH_PE_uleb128:
		return reader_uleb(bytes);
	case DW_EH_PE_sleb128:
		return (uint64_t)reader_sleb(bytes);
	case DW_EH_PE_udata2:
		return reader_unsigned(bytes, 2);
	case DW_EH_PE_sdata2:
		return (uint64_t)reader_signed(bytes, 2);
	case DW_EH_PE_udata4:
		return reader_unsigned(bytes, 4);
	case DW_EH_PE_sdata4:
		return (uint64_t)reader_signed(bytes, 4);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return reader_unsigned(bytes, 8);
	default:
		bytes->failed = true;
		return 0;
	}
}

uint64_t cfi_read_pointer(struct cfi_reader *reader, uint8_t encoding)
{
	const struct unspool_arch *arch = reader->table->object->arch;
	uint64_t base = 0, value;

	switch (encoding & 0x70) {
	case DW_EH_PE_absptr:
		break;
	case DW_EH_PE_pcrel:
		base = reader_address(reader);
		break;
	case DW_EH_PE_textrel:
		base = reader->table->object->sections.text;
		break;
	case DW_EH_PE_datarel:
		base = reader->data_base;
		break;
	case DW_EH_PE_funcrel:
		base = reader->function_base;
		break;
	case DW_EH_PE_aligned:
		reader_take(&reader->bytes, -reader_address(reader) % arch->word_size);
		break;
	default:
		reader->bytes.failed = true;
	}
	value = read_number(&reader->bytes, encoding, arch->word_size);
	if (!value && (encoding & 0x70) == DW_EH_PE_pcrel)
		return 0;
	value = arch_truncate(arch, base + value);
	if (value && (encoding & DW_EH_PE_indirect)) {
		struct cfi_reader cell = cfi_reader_at(reader->table, value, arch->word_size);

		value = reader_unsigned(&cell.bytes, arch->word_size);
	}
	return value;
}

/* A CIE or an FDE. */
struct entry {
	/* What follows the CIE id or CIE pointer. */
	struct cfi_reader body;
	uint64_t next_offset;
	uint64_t cie_offset;
	bool is_cie;
};

static bool read_entry(const struct cfi_table *table, uint64_t offset, struct entry *ret)
{
	struct cfi_reader head = reader_in_table(table, offset, LONGEST_LENGTH_FIELD);
	uint64_t length = reader_unsigned(&head.bytes, 4), id;
	bool is_dwarf64 = length == UINT32_MAX;

	if (is_dwarf64)
		length = reader_unsigned(&head.bytes, 8);
	if (head.bytes.failed || length > MAX_ENTRY_SIZE)
		return false;
	offset += is_dwarf64 ? LONGEST_LENGTH_FIELD : 4;
	ret->next_offset = offset + length;
	ret->body = reader_in_table(table, offset, length);
	if (reader_left(&ret->body.bytes) != length)
		return false;
	if (table->source == SOURCE_DEBUG_FRAME) {
		id = reader_unsigned(&ret->body.bytes, is_dwarf64 ? 8 : 4);
		ret->is_cie = id == (is_dwarf64 ? UINT64_MAX : UINT32_MAX);
		ret->cie_offset = id;
	} else {
		id = reader_unsigned(&ret->body.bytes, 4);
		ret->is_cie = id == 0;
		ret->cie_offset = offset - id;
	}
	return true;
}

/* Splits off the augmentation data, which begins with its length. */
static struct cfi_reader take_augmentation_data(struct cfi_reader *reader)
{
	uint64_t size = reader_uleb(&reader->bytes);
	struct cfi_reader data = *reader;

	data.end_address = reader_address(reader) + size;
	data.bytes = reader_over(reader_take(&reader->bytes, size), size, reader->bytes.big_endian);
	return data;
}

static void read_personality(struct cfi_reader *data, struct fde *fde)
{
	uint8_t encoding = reader_byte(&data->bytes);

	fde->is_personality_indirect = encoding & DW_EH_PE_indirect;
	fde->personality = cfi_read_pointer(data, encoding & ~DW_EH_PE_indirect);
}

static bool read_augmentation(struct cfi_reader *reader, const char *letters, struct fde *fde)
{
	struct cfi_reader data = *reader;

	if (letters[0] == 'z') {
		fde->has_augmentation_data = true;
		data = take_augmentation_data(reader);
		letters++;
	}
	for (; *letters; letters++) {
		if (*letters == 'L')
			fde->lsda_encoding = reader_byte(&data.bytes);
		else if (*letters == 'R')
			fde->pointer_encoding = reader_byte(&data.bytes);
		else if (*letters == 'P')
			read_personality(&data, fde);
		else if (*letters == 'S')
			fde->is_signal_frame = true;
		else if (*letters != 'B' && *letters != 'G')
			return fde->has_augmentation_data;
	}
	if (!fde->has_augmentation_data)
		*reader = data;
	return !data.bytes.failed;
}

static bool read_cie(const struct cfi_table *table, uint64_t offset, struct fde *fde)
{
	uint8_t word_size = table->object->arch->word_size, version;
	struct entry entry;
	struct reader *bytes = &entry.body.bytes;
	const char *augmentation;

	if (!read_entry(table, offset, &entry) || !entry.is_cie)
		return false;
	version = reader_byte(bytes);
	augmentation = reader_string(bytes);
	if (!augmentation || (version != 1 && version != 3 && version != 4))
		return false;
	/* Old gcc's "eh" augmentation adds a pointer. */
	if (strncmp(augmentation, "eh", 2) == 0) {
		reader_take(bytes, word_size);
		augmentation += 2;
	}
	/* The sizes of an address and of a segment selector. */
	if (version == 4 && (reader_byte(bytes) != word_size || reader_byte(bytes) != 0))
		return false;
	fde->code_alignment = reader_uleb(bytes);
	fde->data_alignment = reader_sleb(bytes);
	fde->return_column = version == 1 ? reader_byte(bytes) : reader_uleb(bytes);
	if (!read_augmentation(&entry.body, augmentation, fde))
		return false;
	fde->initial_program = entry.body;
	return !bytes->failed;
}

static bool read_fde(const struct cfi_table *table, struct entry *entry, struct fde *ret)
{
	struct cfi_reader *body = &entry->body;

	*ret = (struct fde){ .lsda_encoding = DW_EH_PE_omit };
	if (entry->is_cie || !read_cie(table, entry->cie_offset, ret))
		return false;
	ret->start = cfi_read_pointer(body, ret->pointer_encoding) &
		     ~(uint64_t)table->object->arch->mode_bits;
	ret->end = ret->start + cfi_read_pointer(body, ret->pointer_encoding & 0x0f);
	body->function_base = ret->start;
	if (ret->has_augmentation_data) {
		struct cfi_reader data = take_augmentation_data(body);

		if (ret->lsda_encoding != DW_EH_PE_omit)
			ret->lsda = cfi_read_pointer(&data, ret->lsda_encoding);
	}
	ret->program = *body;
	/* The linker leaves the entries of discarded functions behind, at address 0. */
	return !body->bytes.failed && ret->start && ret->start < ret->end &&
	       object_code_section(table->object, ret->end - 1) &&
	       macho_may_be_function(table->object, ret->start, ret->end);
}

bool cfi_entry_at(const struct cfi_table *table, uint64_t offset, struct fde *ret)
{
	struct entry entry;

	return read_entry(table, offset, &entry) && read_fde(table, &entry, ret);
}

bool cfi_entry(const struct cfi_table *table, size_t position, struct fde *ret)
{
	const struct cfi_index_entry *indexed = &table->index.items[position];

	return cfi_entry_at(table, indexed->offset, ret) && ret->start == indexed->start;
}

static void index_by_scanning(struct cfi_table *table)
{
	struct entry entry;
	struct fde fde;

	for (uint64_t offset = 0; read_entry(table, offset, &entry); offset = entry.next_offset) {
		if (read_fde(table, &entry, &fde) &&
		    !vector_push(&table->index, (struct cfi_index_entry){ fde.start, offset }))
			break;
	}
	vector_sort(&table->index, compare_keys);
}

/*
 * Reads .eh_frame_hdr up to its entries, and sets where .eh_frame is. Returns how many entries it
 * claims, or 0.
 */
static size_t read_header(struct cfi_table *table, struct cfi_reader *entries_ret,
			  uint8_t *encoding_ret)
{
	const struct section_addresses *sections = &table->object->sections;
	struct cfi_reader header = cfi_reader_at(table, sections->eh_frame_hdr, LONGEST_HEADER);
	uint8_t version = reader_byte(&header.bytes);
	uint8_t address_encoding = reader_byte(&header.bytes);
	uint8_t count_encoding = reader_byte(&header.bytes);
	const struct segment *segment;
	uint64_t address, count;

	*encoding_ret = reader_byte(&header.bytes);
	table->address = sections->eh_frame;
	table->size = sections->eh_frame_size;
	header.data_base = sections->eh_frame_hdr;
	address = cfi_read_pointer(&header, address_encoding);
	segment = object_segment(table->object, address);
	if (!sections->eh_frame_hdr || version != 1 || header.bytes.failed || !segment)
		return 0;
	if (address != table->address) {
		table->address = address;
		table->size = segment->address + segment->file_size - address;
	}
	count = cfi_read_pointer(&header, count_encoding);
	if (header.bytes.failed || count > table->size / 8)
		return 0;
	*entries_ret = cfi_reader_at(table, reader_address(&header),
				     count * ((*encoding_ret & 7) == DW_EH_PE_udata4 ? 8 : 20));
	entries_ret->data_base = sections->eh_frame_hdr;
	return count;
}

/* Uses the sorted table in .eh_frame_hdr, which spares reading all of .eh_frame. */
static bool index_from_header(struct cfi_table *table)
{
	struct cfi_reader header;
	uint8_t entry_encoding;
	size_t count = read_header(table, &header, &entry_encoding);
	uint64_t previous = 0;

	if (!count || !vector_reserve(&table->index, count))
		return false;
	for (size_t i = 0; i < count; i++) {
		struct cfi_index_entry *entry = &table->index.items[i];

		entry->start = cfi_read_pointer(&header, entry_encoding);
		entry->offset = cfi_read_pointer(&header, entry_encoding) - table->address;
		if (header.bytes.failed || entry->start < previous)
			return false;
		previous = entry->start;
	}
	table->index.count = count;
	return true;
}

static bool load_debug_frame(struct cfi_table *table, Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_section_by_name(elf, ".debug_frame", &header);
	Elf_Data *data;

	if (section && (header.sh_flags & SHF_COMPRESSED)) {
		if (elf_compress(section, 0, 0) < 0)
			return false;
	} else if (!section) {
		section = elf_section_by_name(elf, ".zdebug_frame", &header);
		if (!section || elf_compress_gnu(section, 0, 0) < 0)
			return false;
	}
	data = elf_getdata(section, NULL);
	if (!data || !data->d_buf)
		return false;
	table->bytes = data->d_buf;
	table->size = data->d_size;
	return true;
}

static void build_index(struct cfi_table *table)
{
	struct object *object = table->object;

	table->indexed = true;
	if (table->source == SOURCE_EH_FRAME) {
		if (!index_from_header(table))
			index_by_scanning(table);
	} else if ((mirror_is_current(&object->file) && load_debug_frame(table, object->elf)) ||
		   load_debug_frame(table, object_debug_elf(object))) {
		index_by_scanning(table);
	}
}

size_t cfi_count_up_to(struct cfi_table *table, uint64_t address)
{
	if (!table->indexed)
		build_index(table);
	return vector_count_up_to(&table->index, address);
}

bool cfi_find_span(struct cfi_table *table, uint64_t address, struct span *span, struct fde *ret)
{
	size_t after;

	if (!table->indexed)
		build_index(table);
	after = span_cut_by_vector(span, address, &table->index);
	if (!after || !cfi_entry(table, after - 1, ret))
		return false;
	span_cut(span, address, ret->end);
	return address < ret->end;
}

bool cfi_find(struct cfi_table *table, uint64_t address, struct fde *ret)
{
	return cfi_find_span(table, address, &SPAN_ALL, ret);
}

void cfi_table_clear(struct cfi_table *table)
{
	free(table->index.items);
}

void cfi_header_open(struct cfi_header *header, struct object *object)
{
	struct cfi_reader entries;
	uint8_t encoding;
	size_t count;

	*header = (struct cfi_header){ { object, SOURCE_EH_FRAME } };
	count = read_header(&header->table, &entries, &encoding);
	if (count && encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
	    object->arch->big_endian == HOST_BIG_ENDIAN &&
	    (header->entries = reader_take(&entries.bytes, count * 8)))
		header->count = count;
}

static int64_t header_word(const uint8_t *bytes)
{
	return (int32_t)load_unsigned(bytes, 4, HOST_BIG_ENDIAN);
}

bool cfi_header_entry(const struct cfi_header *header, size_t position, struct fde *ret)
{
	const struct cfi_table *table = &header->table;
	uint64_t base = table->object->sections.eh_frame_hdr;
	const uint8_t *pair = header->entries + 8 * position;

	return position < header->count &&
	       cfi_entry_at(table, base + (uint64_t)header_word(pair + 4) - table->address, ret) &&
	       ret->start == base + (uint64_t)header_word(pair);
}

__attribute__((flatten)) bool cfi_header_find(const struct cfi_header *header, uint64_t address,
					      struct fde *ret)
{
	uint64_t base = header->table.object->sections.eh_frame_hdr;
	const uint8_t *found = header->entries;

	/* Without a branch, which would be mispredicted half of the time. */
	for (size_t left = header->count, half; (half = left / 2); left -= half) {
		__builtin_prefetch(found + 8 * (half / 2));
		__builtin_prefetch(found + 8 * (half + half / 2));
		found += header_word(found + 8 * half) <= (int64_t)(address - base) ? 8 * half : 0;
	}
	return header->count &&
	       cfi_header_entry(header, (size_t)(found - header->entries) / 8, ret) &&
	       address - ret->start < ret->end - ret->start;
}
