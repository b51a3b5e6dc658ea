#include "unwind/image/symbols.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "unwind/image/image.h"

/* How many symbols may lie inside another before the outer one is overlooked. */
#define MAX_NESTED_SYMBOLS 64
#define LONGEST_DYNAMIC_NAME 16384

/* Among aliases, the lowest is the name that people know. */
static uint32_t rank_of(const struct symbol *symbol)
{
	const char *name = symbol->name;
	uint32_t is_label = !symbol->is_function;
	uint32_t is_local = symbol->binding == STB_LOCAL;
	uint32_t underscores = (uint32_t)MIN(strspn(name, "_"), 3);
	size_t length = strcspn(name, "@");
	/* One @ marks a version that is kept only for old programs. */
	uint32_t is_obsolete = name[length] && name[length + 1] != '@';
	uint32_t is_weak = symbol->binding == STB_WEAK;

	if (symbol->is_from_go)
		return 0;
	return is_label << 30 | is_local << 29 | is_obsolete << 28 | underscores << 26 |
	       is_weak << 25 | (uint32_t)MIN(length, 0xffff);
}

static bool add_symbol(struct unspool_image *image, const GElf_Sym *entry, const char *name)
{
	int type = GELF_ST_TYPE(entry->st_info);
	uint64_t start = entry->st_value & ~(uint64_t)image->arch->mode_bits;
	const struct code_section *code = image_code_section(image, start);

	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !code ||
	    entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS || !name || !name[0] ||
	    (type == STT_NOTYPE && strchr("$.", name[0])))
		return true;
	return vector_push(&image->symbols.sorted,
			   (struct symbol){ .start = start,
					    .end = start + MIN(entry->st_size, code->end - start),
					    .name = name,
					    .binding = GELF_ST_BIND(entry->st_info),
					    .is_function = type != STT_NOTYPE });
}

static void read_section(struct unspool_image *image, Elf *elf, Elf_Scn *section, size_t strings)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym entry;

	for (int i = 0; data && gelf_getsym(data, i, &entry) &&
			add_symbol(image, &entry, elf_strptr(elf, strings, entry.st_name));
	     i++)
		continue;
}

/* The address with that tag, or for DT_NULL, the lowest of the loader's tables above `floor`. */
static uint64_t find_dynamic(struct unspool_image *image, uint64_t wanted, uint64_t floor)
{
	uint8_t word = image->arch->word_size;
	struct reader entries = image_reader(image, image->dynamic, MAX_DYNAMIC_SIZE);
	uint64_t lowest = UINT64_MAX;

	for (uint64_t tag; (tag = reader_unsigned(&entries, word));) {
		uint64_t address = reader_unsigned(&entries, word);

		/* Some loaders relocate these in place. */
		if (!image_segment(image, address))
			address -= image->load_bias;
		if (tag == wanted)
			return address;
		if (address > floor &&
		    (tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_VERSYM ||
		     tag == DT_VERNEED || tag == DT_VERDEF || tag == DT_RELA || tag == DT_REL))
			lowest = MIN(lowest, address);
	}
	return lowest;
}

/* For an image without section headers. */
static void read_dynamic_symbols(struct unspool_image *image)
{
	uint64_t start = find_dynamic(image, DT_SYMTAB, UINT64_MAX),
		 strings = find_dynamic(image, DT_STRTAB, UINT64_MAX),
		 end = find_dynamic(image, DT_NULL, start);
	struct reader table = image_reader(image, start, end == UINT64_MAX ? 0 : end - start);

	while (reader_left(&table)) {
		GElf_Sym entry = { .st_name = (uint32_t)reader_unsigned(&table, 4) };
		struct reader name =
			image_reader(image, strings + entry.st_name, LONGEST_DYNAMIC_NAME);

		if (image->arch->word_size == 4) {
			entry.st_value = reader_unsigned(&table, 4);
			entry.st_size = reader_unsigned(&table, 4);
		}
		entry.st_info = reader_byte(&table);
		entry.st_other = reader_byte(&table);
		entry.st_shndx = (uint16_t)reader_unsigned(&table, 2);
		if (image->arch->word_size == 8) {
			entry.st_value = reader_unsigned(&table, 8);
			entry.st_size = reader_unsigned(&table, 8);
		}
		if (table.failed || !add_symbol(image, &entry, reader_string(&name)))
			return;
	}
}

/* Returns whether the file has a full symbol table. */
static bool read_file(struct unspool_image *image, Elf *elf)
{
	bool has_full_table = false;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		read_section(image, elf, section, header.sh_link);
		has_full_table |= header.sh_type == SHT_SYMTAB;
	}
	return has_full_table;
}

/* These go before the symbol table's names for the same functions, which end in an ABI's name. */
static void read_go_table(struct unspool_image *image)
{
	const struct go_table *table = image_go_table(image);

	for (uint32_t i = 0; table && i < table->function_count; i++) {
		struct go_function function;
		const char *name;

		if (go_function_at(image, i, &function) && function.frame_sizes &&
		    (name = go_string(image, GO_NAMES, function.name)) &&
		    !vector_push(&image->symbols.sorted, (struct symbol){ .start = function.start,
									  .end = function.end,
									  .name = name,
									  .is_from_go = true,
									  .is_function = true }))
			return;
	}
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return COMPARE(rank_of(a), rank_of(b)) ?: strcmp(a->name, b->name);
}

static void merge_aliases(struct symbol_table *table)
{
	struct symbol *symbols = table->sorted.items;
	uint64_t reach = 0;
	size_t kept = 0;

	for (size_t i = 0; i < table->sorted.count; i++) {
		struct symbol symbol = symbols[i];

		if (!kept || symbols[kept - 1].start != symbol.start)
			symbols[kept++] = symbol;
		else if (strcmp(symbols[kept - 1].name, symbol.name) != 0)
			(void)vector_push(&table->aliases, symbol);
		symbols[kept - 1].end = MAX(symbols[kept - 1].end, symbol.end);
		reach = MAX(reach, symbol.end);
		symbols[kept - 1].reach = reach;
	}
	table->sorted.count = kept;
}

const struct symbol_table *image_symbols(struct unspool_image *image)
{
	struct symbol_table *table = &image->symbols;

	if (table->loaded)
		return table;
	table->loaded = true;
	if (!mirror_is_current(&image->file) || !read_file(image, image->elf))
		read_file(image, image_debug_elf(image));
	if (image->dynamic && !elf_nextscn(image->elf, NULL))
		read_dynamic_symbols(image);
	read_go_table(image);
	vector_sort(&table->sorted, compare_symbols);
	merge_aliases(table);
	return table;
}

enum unspool_error unspool_image_add_symbols(struct unspool_image *image, int fd)
{
	struct symbol_table *table = &image->symbols;
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	enum unspool_error error = elf_kind(elf) == ELF_K_ELF ? UNSPOOL_OK : UNSPOOL_ERROR_NOT_ELF;

	pthread_mutex_lock(&image->lock);
	if (!error && !vector_push(&table->added_files, elf))
		error = UNSPOOL_ERROR_NO_MEMORY;
	if (!error) {
		image_symbols(image);
		read_file(image, elf);
		vector_sort(&table->sorted, compare_symbols);
		merge_aliases(table);
		elf_cntl(elf, ELF_C_FDDONE);
	}
	pthread_mutex_unlock(&image->lock);
	if (error)
		elf_end(elf);
	close(fd);
	return error;
}

void symbol_table_clear(struct symbol_table *table)
{
	for (size_t i = 0; i < table->added_files.count; i++)
		elf_end(table->added_files.items[i]);
	free(table->added_files.items);
	free(table->sorted.items);
	free(table->aliases.items);
}

const struct symbol *symbol_covering(const struct symbol_table *table, uint64_t address)
{
	size_t after = vector_count_up_to(&table->sorted, address);

	for (size_t back = 1; back <= MIN(after, MAX_NESTED_SYMBOLS); back++) {
		const struct symbol *symbol = &table->sorted.items[after - back];

		if (symbol->reach <= address)
			break;
		if (address < symbol->end)
			return symbol;
	}
	return NULL;
}

const struct symbol *symbol_at(const struct symbol_table *table, uint64_t address)
{
	size_t after = vector_count_up_to(&table->sorted, address);

	if (after && table->sorted.items[after - 1].start == address)
		return &table->sorted.items[after - 1];
	return NULL;
}

bool symbol_is_fragment(const struct symbol *symbol)
{
	return strstr(symbol->name, ".cold") || strstr(symbol->name, ".__part.") ||
	       strstr(symbol->name, ".eh");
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

enum unspool_error unspool_image_symbol(struct unspool_image *image, const char *name,
					uint64_t *ret)
{
	const struct symbol_table *table;
	const struct symbol *symbol;

	pthread_mutex_lock(&image->lock);
	table = image_symbols(image);
	symbol = find_name(table->sorted.items, table->sorted.count, name);
	if (!symbol)
		symbol = find_name(table->aliases.items, table->aliases.count, name);
	if (symbol)
		*ret = symbol->start;
	pthread_mutex_unlock(&image->lock);
	return symbol ? UNSPOOL_OK : UNSPOOL_ERROR_NOT_FOUND;
}
