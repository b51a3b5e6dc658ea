/* Names in the calling process. Crash handlers ask for them, so this uses system calls alone. */
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unwind/compat/compat.h"
#include "unwind/compat/names.h"
#include "unwind/local/memory.h"
#include "unwind/local/objects.h"

/* NULL unless the file holds that many bytes, with that alignment. */
static const void *part(const struct elf_file *file, uint64_t offset, uint64_t size, size_t align)
{
	return offset <= file->size && size <= file->size - offset && offset % align == 0
		       ? file->bytes + offset
		       : NULL;
}

/* A symbol without a size names only its first address. */
static void search_symbols(const struct elf_file *file, const Elf64_Shdr *table,
			   const Elf64_Shdr *strings, uint64_t address, struct match *best)
{
	const Elf64_Sym *symbols = part(file, table->sh_offset, table->sh_size, 8);
	const char *names = part(file, strings->sh_offset, strings->sh_size, 1);

	if (!symbols || !names || !strings->sh_size || names[strings->sh_size - 1])
		return;
	for (const Elf64_Sym *each = symbols; each < symbols + table->sh_size / sizeof(*each);
	     each++) {
		unsigned type = ELF64_ST_TYPE(each->st_info);

		if ((type == STT_FUNC || type == STT_GNU_IFUNC) && each->st_shndx != SHN_UNDEF &&
		    address - each->st_value < MAX(each->st_size, 1) &&
		    each->st_name < strings->sh_size &&
		    (!best->name || each->st_value > best->start))
			*best = (struct match){ names + each->st_name, each->st_value };
	}
}

/* An upgrade may have put another build at the path. */
static bool is_loaded_file(const struct elf_file *file, const struct own_object *object)
{
	const Elf64_Ehdr *header = part(file, 0, sizeof(*header), 8);
	size_t size = object->header_count * sizeof(Elf64_Phdr);
	const void *bytes = header ? part(file, header->e_phoff, size, 1) : NULL;

	if (!bytes || memcmp(bytes, object->headers, size) != 0)
		return false;
	for (const Elf64_Phdr *each = object->headers;
	     each < object->headers + object->header_count; each++) {
		uint64_t start = object->bias + each->p_vaddr;

		if (each->p_type == PT_NOTE && each->p_filesz <= PROBED_SIZE &&
		    is_readable(start) &&
		    (!(bytes = part(file, each->p_offset, each->p_filesz, 1)) ||
		     memcmp(bytes, (const void *)start, each->p_filesz) != 0))
			return false;
	}
	return true;
}

struct match elf_file_search(const struct elf_file *file, uint64_t address)
{
	const Elf64_Ehdr *header = part(file, 0, sizeof(*header), 8);
	const Elf64_Shdr *sections =
		header ? part(file, header->e_shoff, header->e_shnum * sizeof(*sections), 8) : NULL;
	struct match best = { 0 };

	for (size_t i = 0; sections && i < header->e_shnum; i++) {
		if ((sections[i].sh_type == SHT_SYMTAB || sections[i].sh_type == SHT_DYNSYM) &&
		    sections[i].sh_link < header->e_shnum)
			search_symbols(file, &sections[i], &sections[sections[i].sh_link], address,
				       &best);
	}
	return best;
}

static struct elf_file map_file(const char *path)
{
	int fd = open(own_file_path(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	void *bytes = MAP_FAILED;
	struct stat status;

	if (fd < 0)
		return (struct elf_file){ 0 };
	if (fstat(fd, &status) == 0)
		bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	return bytes == MAP_FAILED ? (struct elf_file){ 0 }
				   : (struct elf_file){ bytes, (uint64_t)status.st_size };
}

/* The kernel maps all of the vDSO, whose section headers come last. */
static struct elf_file whole_vdso(const Elf64_Ehdr *header)
{
	return (struct elf_file){ (const uint8_t *)header,
				  header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) };
}

int find_own_name(unw_addr_space_t space __attribute__((unused)), unw_word_t address, char *buffer,
		  size_t size, unw_word_t *offset_ret, void *argument __attribute__((unused)))
{
	int saved = errno, result = -UNW_ENOINFO;
	struct match match = { 0 };
	struct own_object object;
	struct elf_file file;
	bool is_vdso;

	if (!own_object_find(address, &object))
		return result;
	is_vdso = object.span.start == getauxval(AT_SYSINFO_EHDR);
	file = is_vdso ? whole_vdso((const Elf64_Ehdr *)object.span.start) : map_file(object.path);
	if (file.bytes && is_loaded_file(&file, &object))
		match = elf_file_search(&file, address - object.bias);
	if (match.name)
		result = copy_name(match.name, buffer, size);
	if (match.name && offset_ret)
		*offset_ret = address - object.bias - match.start;
	if (file.bytes && !is_vdso)
		munmap((void *)file.bytes, file.size);
	errno = saved;
	return result;
}
