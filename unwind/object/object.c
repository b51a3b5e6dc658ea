#include "unwind/object/object.h"

#include <unistd.h>

static enum unspool_error read_headers(struct object *object)
{
	return is_macho(&object->file) ? macho_read_headers(object) : elf_read_headers(object);
}

enum unspool_error object_open_fd(struct object *object, int fd)
{
	return mirror_open_fd(&object->file, fd) ?: read_headers(object);
}

enum unspool_error object_open_memory(struct object *object, const void *bytes, size_t size)
{
	return mirror_open_memory(&object->file, bytes, size) ?: read_headers(object);
}

enum unspool_error object_open_bare(struct object *object, const struct unspool_arch *arch,
				    uint64_t start, uint64_t end,
				    const struct unspool_range *contents)
{
	object->arch = arch;
	object->symbols.loaded = true;
	if (mirror_open_memory(&object->file, contents->bytes, contents->size) ||
	    !vector_push(&object->segments,
			 (struct segment){ contents->address, contents->size }) ||
	    !vector_push(&object->code, (struct code_section){ start, end, false }) ||
	    !vector_push(&object->symbols.sorted,
			 (struct symbol){ start, end, end, "", .is_function = true }))
		return UNSPOOL_ERROR_NO_MEMORY;
	return UNSPOOL_OK;
}

void object_view(struct object *object, const struct unspool_arch *arch, const uint8_t *bytes,
		 struct segment *segments, size_t count)
{
	static const struct code_section everything = { 0, UINT64_MAX };

	*object = (struct object){
		.arch = arch,
		.segments = { segments, count },
		.code = { (struct code_section *)&everything, 1 },
		.file = { .fd = -1, .bytes = (uint8_t *)bytes, .size = UINT64_MAX },
	};
}

/* Has libelf read all that it will be asked for, so that it needs its descriptor no more. */
static void finish_reading(Elf *elf)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM ||
		     header.sh_type == SHT_STRTAB || header.sh_type == SHT_RELA ||
		     header.sh_type == SHT_REL))
			elf_getdata(section, NULL);
	}
	elf_getdata(elf_section_by_name(elf, ".debug_frame", &header)
			    ?: elf_section_by_name(elf, ".zdebug_frame", &header),
		    NULL);
	elf_cntl(elf, ELF_C_FDDONE);
}

void object_release_file(struct object *object, int (*reopen)(void *context), void *context)
{
	finish_reading(object->elf);
	mirror_release_fd(&object->file, reopen, context);
}

void object_close(struct object *object)
{
	symbol_table_clear(&object->symbols);
	elf_end(object->debug.elf);
	elf_end(object->elf);
	mirror_close(&object->file);
	free(object->segments.items);
	free(object->code.items);
}

Elf *object_debug_elf(struct object *object)
{
	struct debug_file *debug = &object->debug;
	int fd = !debug->was_sought && debug->open ? debug->open(debug->context) : -1;

	debug->was_sought = true;
	if (fd >= 0) {
		debug->elf = elf_begin(fd, ELF_C_READ, NULL);
		finish_reading(debug->elf);
		close(fd);
	}
	return debug->elf;
}

const struct segment *object_segment(const struct object *object, uint64_t address)
{
	for (size_t i = 0; i < object->segments.count; i++) {
		const struct segment *segment = &object->segments.items[i];

		if (address - segment->address < segment->file_size)
			return segment;
	}
	return NULL;
}

void object_sort_code(struct object *object)
{
	vector_sort(&object->code, compare_keys);
	for (size_t i = 1; i < object->code.count; i++) {
		struct code_section *before = &object->code.items[i - 1];

		before->end = MIN(before->end, object->code.items[i].start);
	}
}

bool object_add_code(struct object *object, uint64_t start, uint64_t size, bool is_plt)
{
	const struct segment *segment = object_segment(object, start);

	if (!segment || !size)
		return true;
	size = MIN(size, segment->address + segment->file_size - start);
	return vector_push(&object->code, (struct code_section){ start, start + size, is_plt });
}

const struct code_section *object_code_section(const struct object *object, uint64_t address)
{
	size_t after = vector_count_up_to(&object->code, address);

	if (after && address < object->code.items[after - 1].end)
		return &object->code.items[after - 1];
	return NULL;
}

bool object_offset_bias(const struct object *object, uint64_t offset, uint64_t size, uint64_t *ret)
{
	uint64_t most_shared = 0;

	/*
	 * lld lets segments share a page of the file, so a mapping's offset alone does not identify
	 * its segment. Take the executable one that overlaps it most.
	 */
	for (size_t i = 0; i < object->segments.count; i++) {
		const struct segment *segment = &object->segments.items[i];
		uint64_t start = MAX(offset, segment->offset);
		uint64_t end = MIN(offset + size, segment->offset + segment->file_size);

		if ((segment->flags & PF_X) && start < end && end - start > most_shared) {
			most_shared = end - start;
			*ret = segment->address - segment->offset;
		}
	}
	return most_shared != 0;
}

static bool file_offset(const struct object *object, uint64_t address, size_t *size, uint64_t *ret)
{
	const struct segment *segment = object_segment(object, address);

	if (!segment)
		return false;
	*size = MIN(*size, segment->file_size - (address - segment->address));
	*ret = segment->position + (address - segment->address);
	return true;
}

const uint8_t *object_load(struct object *object, uint64_t address, size_t *size)
{
	uint64_t offset;

	if (!file_offset(object, address, size, &offset))
		return NULL;
	return mirror_load(&object->file, offset, *size);
}

size_t object_copy(const struct object *object, uint64_t address, void *buffer, size_t size)
{
	uint64_t offset;

	if (!file_offset(object, address, &size, &offset) ||
	    !mirror_copy(&object->file, offset, buffer, size))
		return 0;
	return size;
}

size_t object_copy_unchecked(const struct object *object, uint64_t address, void *buffer,
			     size_t size)
{
	uint64_t offset;

	if (!file_offset(object, address, &size, &offset) ||
	    !mirror_copy_unchecked(&object->file, offset, buffer, size))
		return 0;
	return size;
}

struct reader object_reader(struct object *object, uint64_t address, size_t size)
{
	const uint8_t *bytes = object_load(object, address, &size);

	return reader_over(bytes, size, object->arch->big_endian);
}
