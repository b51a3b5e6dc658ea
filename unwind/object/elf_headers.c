/* What the ELF headers say: segments, code, unwind tables, the build id and the debug link. */
#include <string.h>

#include "unwind/base/reader.h"
#include "unwind/object/object.h"

#define MAX_NOTES_SIZE 65536
#define MAX_NOTE_SEGMENTS 16
/* PT_GNU_SFRAME, which is newer than some headers. */
#define SEGMENT_SFRAME 0x6474e554

static const char *section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header_ret)
{
	const char *name = NULL;
	size_t names;

	if (!gelf_getshdr(section, header_ret))
		*header_ret = (GElf_Shdr){ 0 };
	else if (elf_getshdrstrndx(elf, &names) == 0)
		name = elf_strptr(elf, names, header_ret->sh_name);
	return name ? name : "";
}

Elf_Scn *elf_section_by_name(Elf *elf, const char *name, GElf_Shdr *header_ret)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (strcmp(section_name(elf, section, header_ret), name) == 0 &&
		    header_ret->sh_type != SHT_NOBITS)
			return section;
	}
	return NULL;
}

static void read_notes(struct object *object, const GElf_Phdr *header, uint64_t position)
{
	Elf_Data *notes = NULL;
	size_t offset = 0, name, value;
	GElf_Nhdr note;

	/* With the build id in the mirror, it can tell a rebuilt file from one that was only
	 * touched. */
	if (header->p_filesz <= MAX_NOTES_SIZE &&
	    mirror_load(&object->file, position, header->p_filesz))
		notes = elf_getdata_rawchunk(object->elf, (int64_t)position, header->p_filesz,
					     header->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	while (notes && (offset = gelf_getnote(notes, offset, &note, &name, &value))) {
		const char *bytes = notes->d_buf;

		object->has_go_note |= note.n_namesz >= 3 && memcmp(bytes + name, "Go", 3) == 0;

		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0 &&
		    note.n_descsz <= MAX_BUILD_ID) {
			memcpy(object->build_id, bytes + value, note.n_descsz);
			object->build_id_size = note.n_descsz;
		}
	}
}

static void read_note_section(struct object *object, const GElf_Shdr *header)
{
	read_notes(object,
		   &(GElf_Phdr){ .p_filesz = header->sh_size, .p_align = header->sh_addralign },
		   header->sh_offset);
}

static void read_debug_link(struct object *object)
{
	GElf_Shdr header;
	Elf_Data *data =
		elf_getdata(elf_section_by_name(object->elf, ".gnu_debuglink", &header), NULL);
	struct reader reader;
	const char *name;

	if (!data)
		return;
	reader = reader_over(data->d_buf, data->d_size, object->arch->big_endian);
	name = reader_string(&reader);
	if (!name)
		return;
	/* The CRC is aligned to 4 bytes. */
	reader_take(&reader, 3 - strlen(name) % 4);
	object->debug_link_crc = (uint32_t)reader_unsigned(&reader, 4);
	if (!reader.failed)
		object->debug_link = name;
}

/*
 * A separate debug file keeps its binary's program headers, but none of the bytes that they
 * describe.
 */
static bool is_debug_file(Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;

		if (strcmp(section_name(elf, section, &header), ".text") == 0)
			return header.sh_type == SHT_NOBITS;
	}
	return false;
}

/* A debug file gives a build id and the addresses of the code sections, but has no segments. */
static enum unspool_error read_debug_file(struct object *object)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header))
			return UNSPOOL_ERROR_MALFORMED;
		if (header.sh_type == SHT_NOTE)
			read_note_section(object, &header);
		if ((header.sh_flags & SHF_EXECINSTR) &&
		    header.sh_addr + header.sh_size > header.sh_addr &&
		    !vector_push(&object->code,
				 (struct code_section){ header.sh_addr,
							header.sh_addr + header.sh_size }))
			return UNSPOOL_ERROR_NO_MEMORY;
	}
	object_sort_code(object);
	return UNSPOOL_OK;
}

static enum unspool_error read_segments(struct object *object)
{
	int notes_left = MAX_NOTE_SEGMENTS;
	size_t count;

	if (elf_getphdrnum(object->elf, &count) != 0 || count > PN_XNUM)
		return UNSPOOL_ERROR_MALFORMED;
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		struct segment segment;
		uint64_t position;

		if (!gelf_getphdr(object->elf, (int)i, &header))
			return UNSPOOL_ERROR_MALFORMED;
		position = object->is_loaded
				   ? header.p_vaddr + object->load_bias - object->file.address
				   : header.p_offset;
		if (header.p_type == PT_NOTE && notes_left-- > 0)
			read_notes(object, &header, position);
		if (header.p_type == SEGMENT_SFRAME)
			object->sections.sframe = header.p_vaddr;
		if (header.p_type == PT_ARM_EXIDX && object->arch == &arch_arm) {
			object->sections.exidx = header.p_vaddr;
			object->sections.exidx_size = header.p_filesz;
		}
		if (header.p_type == PT_DYNAMIC)
			object->sections.dynamic = header.p_vaddr;
		if (header.p_type == PT_GNU_EH_FRAME)
			object->sections.eh_frame_hdr = header.p_vaddr;
		if (header.p_type != PT_LOAD || !header.p_filesz)
			continue;
		if (position > object->file.size ||
		    header.p_filesz > object->file.size - position ||
		    header.p_vaddr > UINT64_MAX - header.p_filesz)
			return UNSPOOL_ERROR_MALFORMED;
		segment = (struct segment){ header.p_vaddr, header.p_filesz, header.p_offset,
					    position, header.p_flags };
		if (!vector_push(&object->segments, segment))
			return UNSPOOL_ERROR_NO_MEMORY;
	}
	return object->segments.count ? UNSPOOL_OK : UNSPOOL_ERROR_MALFORMED;
}

static bool find_code(struct object *object)
{
	bool has_sections;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
		GElf_Shdr header;
		const char *name = section_name(object->elf, section, &header);
		bool is_plt = strncmp(name, ".plt", 4) == 0 || strcmp(name, ".iplt") == 0;

		if ((header.sh_flags & SHF_EXECINSTR) &&
		    !object_add_code(object, header.sh_addr, header.sh_size, is_plt))
			return false;
	}
	has_sections = object->code.count != 0;
	for (size_t i = 0; !has_sections && i < object->segments.count; i++) {
		const struct segment *segment = &object->segments.items[i];

		if ((segment->flags & PF_X) &&
		    !object_add_code(object, segment->address, segment->file_size, false))
			return false;
	}
	object_sort_code(object);
	return true;
}

enum unspool_error elf_read_headers(struct object *object)
{
	const struct mirror *file = &object->file;
	enum unspool_error error;
	GElf_Shdr section;
	GElf_Ehdr header;

	mirror_load(&object->file, 0, 1);
	elf_version(EV_CURRENT);
	object->elf = file->fd >= 0 ? elf_begin(file->fd, ELF_C_READ, NULL)
				    : elf_memory((char *)file->bytes, file->size);
	if (!object->elf)
		return UNSPOOL_ERROR_MALFORMED;
	if (!gelf_getehdr(object->elf, &header))
		return UNSPOOL_ERROR_NOT_ELF;
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return UNSPOOL_ERROR_NOT_LOADABLE;
	object->arch =
		arch_for_elf(header.e_machine, header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4,
			     header.e_ident[EI_DATA] == ELFDATA2MSB);
	if (!object->arch)
		return UNSPOOL_ERROR_ARCHITECTURE;
	object->has_fixed_address = header.e_type == ET_EXEC;
	object->entry = header.e_entry & ~(uint64_t)object->arch->mode_bits;

	if (is_debug_file(object->elf))
		return read_debug_file(object);
	error = read_segments(object);
	if (error)
		return error;
	if (!find_code(object))
		return UNSPOOL_ERROR_NO_MEMORY;
	read_debug_link(object);
	/* The files that `perf inject` makes have no segment for their note. */
	if (!object->build_id_size &&
	    elf_section_by_name(object->elf, ".note.gnu.build-id", &section))
		read_note_section(object, &section);

	if (elf_section_by_name(object->elf, ".sframe", &section))
		object->sections.sframe = section.sh_addr;
	if (elf_section_by_name(object->elf, ".eh_frame", &section)) {
		object->sections.eh_frame = section.sh_addr;
		object->sections.eh_frame_size = section.sh_size;
	}
	object->has_go_note |= elf_section_by_name(object->elf, ".go.buildinfo", &section) != NULL;
	if (elf_section_by_name(object->elf, ".got", &section))
		object->sections.got = section.sh_addr;
	if (elf_section_by_name(object->elf, ".text", &section))
		object->sections.text = section.sh_addr;
	return UNSPOOL_OK;
}

bool object_starts_program_at(struct object *object, uint64_t address)
{
	struct reader entries;

	if (address != object->entry || object->has_fixed_address || !object->sections.dynamic)
		return address == object->entry && object->has_fixed_address;
	entries = object_reader(object, object->sections.dynamic, MAX_DYNAMIC_SIZE);
	for (uint64_t tag; (tag = reader_unsigned(&entries, object->arch->word_size));) {
		uint64_t value = reader_unsigned(&entries, object->arch->word_size);

		if (tag == DT_FLAGS_1)
			return value & DF_1_PIE;
	}
	return false;
}
