#include "unwind/local/objects.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include "unwind/local/host.h"
#include "unwind/local/memory.h"

#define LOADER_ENTRY_SIZE 96

static const void *at(uint64_t address)
{
	return (const void *)(uintptr_t)address;
}

static bool find_headers(struct own_object *object)
{
	const ElfW(Ehdr) *header = at(object->span.start);

	/* If a program's segments leave gaps, the loader gives the span of only one. */
	if (!object->path[0] && getauxval(AT_BASE)) {
		object->headers = at(getauxval(AT_PHDR));
		object->header_count = getauxval(AT_PHNUM);
		return true;
	}
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff > PROBED_SIZE ||
	    header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > PROBED_SIZE)
		return false;
	object->headers = at(object->span.start + header->e_phoff);
	object->header_count = header->e_phnum;
	return true;
}

bool own_object_find(uint64_t address, struct own_object *ret)
{
	struct dl_find_object found;

	if (_dl_find_object((void *)(uintptr_t)address, &found) != 0)
		return false;
	*ret = (struct own_object){
		.span = { (uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end },
		.bias = found.dlfo_link_map->l_addr,
		.path = found.dlfo_link_map->l_name,
	};
	ret->is_permanent = !ret->path[0] || span_holds(ret->span, (uintptr_t)getauxval, 1);
	return find_headers(ret);
}

static struct span loaded_span(const struct own_object *object, uint64_t address, uint32_t flag)
{
	for (size_t i = 0; i < object->header_count; i++) {
		const ElfW(Phdr) *header = &object->headers[i];
		uint64_t start = object->bias + header->p_vaddr;

		if (header->p_type == PT_LOAD && (header->p_flags & flag) &&
		    (header->p_flags & PF_R) && address - start < header->p_filesz)
			return (struct span){ start, start + header->p_filesz };
	}
	return (struct span){ 0 };
}

struct span own_object_code(const struct own_object *object, uint64_t address)
{
	return loaded_span(object, address, PF_X);
}

static uint64_t hash_build_id(const struct own_object *object, const ElfW(Phdr) * header)
{
	uint64_t start = object->bias + header->p_vaddr, align = header->p_align == 8 ? 8 : 4;
	struct reader notes = reader_over(at(start), header->p_filesz, HOST_BIG_ENDIAN);

	if (!span_holds(loaded_span(object, start, PF_R), start, header->p_filesz))
		return 0;
	while (reader_left(&notes)) {
		uint64_t name_size = reader_unsigned(&notes, 4), size = reader_unsigned(&notes, 4);
		uint64_t type = reader_unsigned(&notes, 4);
		const uint8_t *name = reader_take(&notes, name_size + -(12 + name_size) % align);
		const uint8_t *value = reader_take(&notes, size + -size % align);

		if (value && type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
		    memcmp(name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0)
			return hash_bytes(value, size);
	}
	return 0;
}

uint64_t own_object_identity(const struct own_object *object)
{
	uint64_t hash = object->is_permanent;

	for (size_t i = 0; !hash && i < object->header_count; i++) {
		if (object->headers[i].p_type == PT_NOTE)
			hash = hash_build_id(object, &object->headers[i]);
	}
	return hash ? (hash + object->bias) * HASH_MULTIPLIER | 1 : 0;
}

void own_tables_open(struct own_tables *tables, const struct own_object *object)
{
	uint64_t lowest = 0, eh_frame_hdr = 0;
	size_t count = 0;

	for (size_t i = 0; i < object->header_count; i++) {
		const ElfW(Phdr) *header = &object->headers[i];
		uint64_t start = object->bias + header->p_vaddr;

		if (header->p_type == PT_GNU_EH_FRAME)
			eh_frame_hdr = start;
		if (header->p_type != PT_LOAD || !(header->p_flags & PF_R) ||
		    count == MOST_VIEWED_SEGMENTS)
			continue;
		lowest = lowest ?: start;
		tables->segments[count++] =
			(struct segment){ start, header->p_filesz, .position = start - lowest };
	}
	object_view(&tables->view, HOST_ARCH, at(lowest), tables->segments, count);
	tables->view.sections.eh_frame_hdr = eh_frame_hdr;
	tables->view.entry = getauxval(AT_ENTRY);
	tables->view.has_fixed_address = true;
	cfi_header_open(&tables->header, &tables->view);
}

bool is_in_loader_entry(const struct own_object *object, uint64_t address)
{
	const ElfW(Ehdr) *header = at(object->span.start);

	return object->span.start == getauxval(AT_BASE) &&
	       address - object->bias - header->e_entry < LOADER_ENTRY_SIZE;
}

/* Without AT_BASE, the program was named as the loader's argument, and /proc/self/exe is the
 * loader. */
const char *own_file_path(const char *path)
{
	if (path[0])
		return path;
	return getauxval(AT_BASE) ? "/proc/self/exe" : at(getauxval(AT_EXECFN));
}
