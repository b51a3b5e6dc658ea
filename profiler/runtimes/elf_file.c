#include "profiler/runtimes/elf_file.h"

#include <glib.h>
#include <unistd.h>

/* Every large binary is searched, so this bounds the cost. An interpreter's sections are smaller.
 */
#define MAX_SECTION_SIZE (16 << 20)
#define PAGE_MASK UINT64_C(4095)

bool elf_file_open(struct elf_file *file, int fd)
{
	GElf_Phdr segment;

	elf_version(EV_CURRENT);
	*file = (struct elf_file){ fd, fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL) };
	for (int i = 0; file->segments.count < MAX_SEGMENTS && gelf_getphdr(file->elf, i, &segment);
	     i++) {
		if (segment.p_type == PT_LOAD)
			file->segments.loads[file->segments.count++] = segment;
	}
	return file->segments.count;
}

void elf_file_close(struct elf_file *file)
{
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
}

static Elf_Data *section_data(Elf_Scn *section)
{
	GElf_Shdr header;
	Elf_Data *data = gelf_getshdr(section, &header) && header.sh_size <= MAX_SECTION_SIZE
				 ? elf_getdata(section, NULL)
				 : NULL;

	return data && data->d_buf ? data : NULL;
}

void elf_file_symbols(struct elf_file *file, const char *prefix,
		      void (*visit)(void *context, const char *rest_of_name,
				    const GElf_Sym *symbol),
		      void *context)
{
	size_t size = strlen(prefix);
	GElf_Shdr header;
	GElf_Sym symbol;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const Elf_Data *names;
		Elf_Data *symbols;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB) ||
		    !(names = section_data(elf_getscn(file->elf, header.sh_link))) ||
		    !memmem(names->d_buf, names->d_size, prefix, size) ||
		    ((const char *)names->d_buf)[names->d_size - 1] ||
		    !(symbols = section_data(section)))
			continue;
		for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
			const char *name = (const char *)names->d_buf + symbol.st_name;

			if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < names->d_size &&
			    strncmp(name, prefix, size) == 0)
				visit(context, name + size, &symbol);
		}
	}
}

static void keep_exact_match(void *context, const char *rest_of_name, const GElf_Sym *symbol)
{
	uint64_t *address = context;

	if (!*rest_of_name && !*address)
		*address = symbol->st_value;
}

uint64_t elf_file_symbol(struct elf_file *file, const char *name)
{
	uint64_t address = 0;

	elf_file_symbols(file, name, keep_exact_match, &address);
	return address;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
	off_t offset = elf_segments_offset(&file->segments, address, size);

	return offset >= 0 && pread(file->fd, buffer, size, offset) == (ssize_t)size;
}

const char *elf_file_text_after(struct elf_file *file, const char *prefix)
{
	size_t names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(file->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const Elf_Data *data;
		const char *text;

		if (!gelf_getshdr(section, &header) ||
		    g_strcmp0(elf_strptr(file->elf, names, header.sh_name), ".rodata") != 0 ||
		    !(data = section_data(section)))
			continue;
		text = memmem(data->d_buf, data->d_size, prefix, strlen(prefix));
		if (text && memchr(text, '\0', data->d_size - (size_t)(text - (char *)data->d_buf)))
			return text + strlen(prefix);
	}
	return NULL;
}

off_t elf_segments_offset(const struct elf_segments *segments, uint64_t address, size_t size)
{
	for (size_t i = 0; i < segments->count; i++) {
		const GElf_Phdr *load = &segments->loads[i];
		uint64_t into = address - load->p_vaddr;

		if (into < load->p_filesz && size <= load->p_filesz - into)
			return (off_t)(load->p_offset + into);
	}
	return -1;
}

uint64_t elf_segments_bias(const struct elf_segments *segments, uint64_t start, uint64_t offset)
{
	uint64_t bias = 0;

	for (size_t i = segments->count; i-- > 0;) {
		const GElf_Phdr *load = &segments->loads[i];

		if ((load->p_flags & PF_X) && offset < load->p_offset + load->p_filesz)
			bias = start - offset - ((load->p_vaddr - load->p_offset) & ~PAGE_MASK);
	}
	return bias;
}
