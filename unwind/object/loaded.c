/* An object that exists only in the target's memory. Its mirror is laid out as that memory is. */
#include "unwind/object/object.h"

#define HEADERS_SIZE 4096
#define LARGEST_SPAN (UINT64_C(16) << 30)

/* Section headers are not loaded, so e_shoff, e_shnum and e_shstrndx are zeroed for libelf. */
static void drop_section_headers(uint8_t *header)
{
	bool is_64_bit = header[EI_CLASS] == ELFCLASS64;

	memset(header + (is_64_bit ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff)),
	       0, is_64_bit ? 8 : 4);
	memset(header + (is_64_bit ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum)),
	       0, 4);
}

/* The ELF addresses of the header and of the last segment's end. */
static bool find_span(uint8_t *headers, uint64_t *start_ret, uint64_t *end_ret)
{
	Elf *elf = elf_memory((char *)headers, HEADERS_SIZE);
	GElf_Phdr segment;

	*start_ret = *end_ret = 0;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		if (!*end_ret)
			*start_ret = segment.p_vaddr - segment.p_offset;
		*end_ret = MAX(*end_ret, segment.p_vaddr + segment.p_filesz);
	}
	elf_end(elf);
	return *end_ret > *start_ret && *end_ret - *start_ret <= LARGEST_SPAN;
}

static enum unspool_error open_mirror(struct object *object)
{
	struct mirror *mirror = &object->file;
	uint8_t headers[HEADERS_SIZE] __attribute__((aligned(8)));
	enum unspool_error error;
	uint64_t start, end;

	if (mirror->read(mirror->context, mirror->address, headers, HEADERS_SIZE) != HEADERS_SIZE ||
	    memcmp(headers, ELFMAG, SELFMAG) != 0)
		return UNSPOOL_ERROR_NOT_ELF;
	drop_section_headers(headers);
	elf_version(EV_CURRENT);
	if (!find_span(headers, &start, &end))
		return UNSPOOL_ERROR_MALFORMED;
	object->load_bias = mirror->address - start;
	error = mirror_open_remote(mirror, end - start);
	if (!error) {
		memcpy(mirror->bytes, headers, HEADERS_SIZE);
		mirror->loaded[0] = true;
	}
	return error;
}

enum unspool_error object_open_loaded(struct object *object, uint64_t address,
				      unspool_read_function *read, void *context)
{
	object->is_loaded = true;
	object->file =
		(struct mirror){ .fd = -1, .read = read, .context = context, .address = address };
	return open_mirror(object) ?: elf_read_headers(object);
}

void object_detach(struct object *object)
{
	if (!object->is_loaded)
		return;
	for (size_t i = 0; i < object->segments.count; i++)
		mirror_load(&object->file, object->segments.items[i].position,
			    object->segments.items[i].file_size);
	object->file.read = NULL;
}
