#include "unwind/object/symbols.h"

#include <stdlib.h>
#include <string.h>

#include "unwind/object/object.h"

/* How many symbols may lie inside another before the outer one is overlooked. */
#define MAX_NESTED_SYMBOLS 64
#define LONGEST_DYNAMIC_NAME 16384

/*
 * Orders the names of one address. The lowest rank goes to the name that people know: malloc before
 * __libc_malloc.
 */
static uint32_t rank_of(const struct symbol *symbol)
{
	const char *name = symbol->name;
	uint32_t is_label = !symbol->is_function || !name[0];
	uint32_t is_local = symbol->binding == STB_LOCAL;
	uint32_t underscores = (uint32_t)MIN(strspn(name, "_"), 3);
	size_t length = strcspn(name, "@");
	/* name@VERSION is a compatibility symbol, and name@@VERSION is the default. */
	uint32_t is_obsolete = name[length] && name[length + 1] != '@';
	uint32_t is_weak = symbol->binding == STB_WEAK;

	if (symbol->is_preferred)
		return 0;
	return is_label << 30 | is_local << 29 | is_obsolete << 28 | underscores << 26 |
	       is_weak << 25 | (uint32_t)MIN(length, 0xffff);
}

/*
 * Skips what names no code, ARM's mapping symbols ($x, $d) and local labels (.L1). False only if
 * memory ran out.
 */
static bool add_symbol(struct object *object, const GElf_Sym *entry, const char *name)
{
	int type = GELF_ST_TYPE(entry->st_info);
	uint64_t start = entry->st_value & ~(uint64_t)object->arch->mode_bits;
	const struct code_section *code = object_code_section(object, start);
	struct symbol symbol;

	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !code ||
	    entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS || !name || !name[0] ||
	    (type == STT_NOTYPE && strchr("$.", name[0])))
		return true;
	symbol = (struct symbol){ .start = start,
				  .end = start + MIN(entry->st_size, code->end - start),
				  .name = name,
				  .binding = GELF_ST_BIND(entry->st_info),
				  .mode = entry->st_value & object->arch->mode_bits,
				  .is_function = type != STT_NOTYPE };
	if (!symbol.is_function && symbol.binding == STB_LOCAL && !entry->st_size)
		return vector_push(&object->symbols.labels, symbol);
	return vector_push(&object->symbols.sorted, symbol);
}

static void read_section(struct object *object, Elf *elf, Elf_Scn *section, size_t strings)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym entry;

	for (int i = 0; data && gelf_getsym(data, i, &entry) &&
			add_symbol(object, &entry, elf_strptr(elf, strings, entry.st_name));
	     i++)
		continue;
}

/*
 * The address in the dynamic entry with the tag `wanted`, or UINT64_MAX. For DT_NULL, the lowest
 * address above `floor` of any dynamic table: no tag gives the size of .dynsym, so it is taken to
 * end where the next table begins.
 */
static uint64_t find_dynamic_address(struct object *object, uint64_t wanted, uint64_t floor)
{
	uint8_t word = object->arch->word_size;
	struct reader entries = object_reader(object, object->sections.dynamic, MAX_DYNAMIC_SIZE);
	uint64_t lowest = UINT64_MAX;

	for (uint64_t tag; (tag = reader_unsigned(&entries, word));) {
		uint64_t address = reader_unsigned(&entries, word);

		/* Some loaders relocate these in place. */
		if (!object_segment(object, address))
			address -= object->load_bias;
		if (tag == wanted)
			return address;
		if (address > floor &&
		    (tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_VERSYM ||
		     tag == DT_VERNEED || tag == DT_VERDEF || tag == DT_RELA || tag == DT_REL))
			lowest = MIN(lowest, address);
	}
	return lowest;
}

/* For an object without section headers. */
static void read_dynamic_symbols(struct object *object)
{
	uint64_t start = find_dynamic_address(object, DT_SYMTAB, UINT64_MAX),
		 strings = find_dynamic_address(object, DT_STRTAB, UINT64_MAX),
		 end = find_dynamic_address(object, DT_NULL, start);
	struct reader table = object_reader(object, start, end == UINT64_MAX ? 0 : end - start);

	while (reader_left(&table)) {
		GElf_Sym entry = { .st_name = (uint32_t)reader_unsigned(&table, 4) };
		struct reader name =
			object_reader(object, strings + entry.st_name, LONGEST_DYNAMIC_NAME);

		if (object->arch->word_size == 4) {
			entry.st_value = reader_unsigned(&table, 4);
			entry.st_size = reader_unsigned(&table, 4);
		}
		entry.st_info = reader_byte(&table);
		entry.st_other = reader_byte(&table);
		entry.st_shndx = (uint16_t)reader_unsigned(&table, 2);
		if (object->arch->word_size == 8) {
			entry.st_value = reader_unsigned(&table, 8);
			entry.st_size = reader_unsigned(&table, 8);
		}
		if (table.failed || !add_symbol(object, &entry, reader_string(&name)))
			return;
	}
}

/* Returns whether the file has a full symbol table. */
static bool read_file(struct object *object, Elf *elf)
{
	bool has_full_table = false;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		read_section(object, elf, section, header.sh_link);
		has_full_table |= header.sh_type == SHT_SYMTAB;
	}
	return has_full_table;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return COMPARE(rank_of(a), rank_of(b)) ?: strcmp(a->name, b->name);
}

/* Keeps the first symbol at each address, with the largest size there, and moves the rest aside. */
static void merge_aliases(struct symbol_table *table)
{
	struct symbol *symbols = table->sorted.items;
	uint64_t highest_end = 0;
	size_t kept = 0;

	for (size_t i = 0; i < table->sorted.count; i++) {
		struct symbol symbol = symbols[i];

		if (!kept || symbols[kept - 1].start != symbol.start)
			symbols[kept++] = symbol;
		else if (strcmp(symbols[kept - 1].name, symbol.name) != 0)
			(void)vector_push(&table->aliases, symbol);
		symbols[kept - 1].end = MAX(symbols[kept - 1].end, symbol.end);
		highest_end = MAX(highest_end, symbol.end);
		symbols[kept - 1].highest_end = highest_end;
	}
	table->sorted.count = kept;
	vector_sort(&table->labels, compare_symbols);
}

const struct symbol_table *object_symbols(struct object *object)
{
	struct symbol_table *table = &object->symbols;

	if (table->loaded)
		return table;
	table->loaded = true;
	if (!mirror_is_current(&object->file) || !read_file(object, object->elf))
		read_file(object, object_debug_elf(object));
	if (object->sections.dynamic && !elf_nextscn(object->elf, NULL))
		read_dynamic_symbols(object);
	macho_add_symbols(object);
	if (table->add_more)
		table->add_more(table->context);
	vector_sort(&table->sorted, compare_symbols);
	merge_aliases(table);
	return table;
}

enum unspool_error object_add_symbols(struct object *object, int fd)
{
	struct symbol_table *table = &object->symbols;
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	enum unspool_error error = elf_kind(elf) == ELF_K_ELF ? UNSPOOL_OK : UNSPOOL_ERROR_NOT_ELF;

	if (!error && !vector_push(&table->added_files, elf))
		error = UNSPOOL_ERROR_NO_MEMORY;
	if (error) {
		elf_end(elf);
		return error;
	}
	object_symbols(object);
	read_file(object, elf);
	vector_sort(&table->sorted, compare_symbols);
	merge_aliases(table);
	elf_cntl(elf, ELF_C_FDDONE);
	return UNSPOOL_OK;
}

void symbol_table_clear(struct symbol_table *table)
{
	for (size_t i = 0; i < table->added_files.count; i++)
		elf_end(table->added_files.items[i]);
	free(table->added_files.items);
	free(table->sorted.items);
	free(table->aliases.items);
	free(table->labels.items);
}

const struct symbol *symbol_covering(const struct symbol_table *table, uint64_t address)
{
	size_t after = vector_count_up_to(&table->sorted, address);

	for (size_t back = 1; back <= MIN(after, MAX_NESTED_SYMBOLS); back++) {
		const struct symbol *symbol = &table->sorted.items[after - back];

		if (symbol->highest_end <= address)
			break;
		if (address < symbol->end)
			return symbol;
	}
	return NULL;
}

void symbol_cut_span(const struct symbol_table *table, uint64_t address, struct span *span)
{
	size_t after = vector_count_up_to(&table->sorted, address);
	const struct symbol *symbols = table->sorted.items;

	for (size_t i = after - MIN(after, MAX_NESTED_SYMBOLS);
	     i < table->sorted.count && symbols[i].start < span->end; i++) {
		if (symbols[i].start < symbols[i].end) {
			span_cut(span, address, symbols[i].start);
			span_cut(span, address, symbols[i].end);
		}
	}
}

const struct symbol *symbol_at(const struct symbol_table *table, uint64_t address)
{
	size_t after = vector_count_up_to(&table->sorted, address);

	if (after && table->sorted.items[after - 1].start == address)
		return &table->sorted.items[after - 1];
	return NULL;
}

const struct symbol *symbol_or_label_at(const struct symbol_table *table, uint64_t address)
{
	size_t before = address ? vector_count_up_to(&table->labels, address - 1) : 0;

	return symbol_at(table, address)
		       ?: before < table->labels.count &&
				  table->labels.items[before].start == address
			  ? &table->labels.items[before]
			  : NULL;
}

static bool has_part(const char *name, const char *part)
{
	const char *found = strstr(name, part);

	return found && (!found[strlen(part)] || found[strlen(part)] == '.');
}

bool symbol_is_fragment(const struct symbol *symbol)
{
	return has_part(symbol->name, ".cold") || has_part(symbol->name, ".__part") ||
	       has_part(symbol->name, ".eh");
}

static const struct symbol *find_name(const struct symbol *symbols, size_t count, const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < count; i++) {
		if (strncmp(symbols[i].name, name, length) == 0 &&
		    strchr("@", symbols[i].name[length]))
			return &symbols[i];
	}
	return NULL;
}

const struct symbol *symbol_named(const struct symbol_table *table, const char *name)
{
	return find_name(table->sorted.items, table->sorted.count, name)
		       ?: find_name(table->aliases.items, table->aliases.count, name) ?: find_name(table->labels.items, table->labels.count, name);
}
