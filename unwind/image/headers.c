/* What the ELF headers say: segments, code, unwind tables, the build id and the debug link. */
#include <string.h>

#include "unwind/base/reader.h"
#include "unwind/image/image.h"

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

static void read_notes(struct unspool_image *image, const GElf_Phdr *header, uint64_t position)
{
	Elf_Data *notes = NULL;
	size_t offset = 0, name, value;
	GElf_Nhdr note;

	if (header->p_filesz <= MAX_NOTES_SIZE &&
	    (!image->is_loaded || mirror_load(&image->file, position, header->p_filesz)))
		notes = elf_getdata_rawchunk(image->elf, (int64_t)position, header->p_filesz,
					     header->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	while (notes && (offset = gelf_getnote(notes, offset, &note, &name, &value))) {
		const char *bytes = notes->d_buf;

		image->has_go_note |= note.n_namesz >= 3 && memcmp(bytes + name, "Go", 3) == 0;

		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0 &&
		    note.n_descsz <= MAX_BUILD_ID) {
			memcpy(image->build_id, bytes + value, note.n_descsz);
			image->build_id_size = note.n_descsz;
		}
	}
}

static void read_debug_link(struct unspool_image *image)
{
	GElf_Shdr header;
	Elf_Data *data =
		elf_getdata(elf_section_by_name(image->elf, ".gnu_debuglink", &header), NULL);
	struct reader reader;
	const char *name;

	if (!data)
		return;
	reader = reader_over(data->d_buf, data->d_size, image->arch->big_endian);
	name = reader_string(&reader);
	if (!name)
		return;
	reader_take(&reader, 3 - strlen(name) % 4);
	image->debug_link_crc = (uint32_t)reader_unsigned(&reader, 4);
	if (!reader.failed)
		image->debug_link = name;
}

static enum unspool_error read_segments(struct unspool_image *image)
{
	int notes_left = MAX_NOTE_SEGMENTS;
	size_t count;

	if (elf_getphdrnum(image->elf, &count) != 0 || count > PN_XNUM)
		return UNSPOOL_ERROR_MALFORMED;
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		struct segment segment;
		uint64_t position;

		if (!gelf_getphdr(image->elf, (int)i, &header))
			return UNSPOOL_ERROR_MALFORMED;
		position = image->is_loaded
				   ? header.p_vaddr + image->load_bias - image->file.address
				   : header.p_offset;
		if (header.p_type == PT_NOTE && notes_left-- > 0)
			read_notes(image, &header, position);
		if (header.p_type == SEGMENT_SFRAME)
			image->sframe.address = header.p_vaddr;
		if (header.p_type == PT_DYNAMIC)
			image->dynamic = header.p_vaddr;
		if (header.p_type == PT_GNU_EH_FRAME)
			image->eh_frame.header_address = header.p_vaddr;
		if (header.p_type != PT_LOAD || !header.p_filesz)
			continue;
		if (position > image->file.size || header.p_filesz > image->file.size - position ||
		    header.p_vaddr > UINT64_MAX - header.p_filesz)
			return UNSPOOL_ERROR_MALFORMED;
		segment = (struct segment){ header.p_vaddr, header.p_filesz, header.p_offset,
					    position, header.p_flags };
		if (!vector_push(&image->segments, segment))
			return UNSPOOL_ERROR_NO_MEMORY;
	}
	return image->segments.count ? UNSPOOL_OK : UNSPOOL_ERROR_MALFORMED;
}

static bool add_code(struct unspool_image *image, uint64_t start, uint64_t size, bool holds_stubs)
{
	const struct segment *segment = image_segment(image, start);

	if (!segment || !size)
		return true;
	size = MIN(size, segment->address + segment->file_size - start);
	return vector_push(&image->code, (struct code_section){ start, start + size, holds_stubs });
}

static bool find_code(struct unspool_image *image)
{
	bool has_sections;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		GElf_Shdr header;
		const char *name = section_name(image->elf, section, &header);
		bool holds_stubs = strncmp(name, ".plt", 4) == 0 || strcmp(name, ".iplt") == 0;

		if ((header.sh_flags & SHF_EXECINSTR) &&
		    !add_code(image, header.sh_addr, header.sh_size, holds_stubs))
			return false;
	}
	has_sections = image->code.count != 0;
	for (size_t i = 0; !has_sections && i < image->segments.count; i++) {
		const struct segment *segment = &image->segments.items[i];

		if ((segment->flags & PF_X) &&
		    !add_code(image, segment->address, segment->file_size, false))
			return false;
	}
	vector_sort(&image->code, compare_keys);
	for (size_t i = 1; i < image->code.count; i++) {
		struct code_section *before = &image->code.items[i - 1];

		before->end = MIN(before->end, image->code.items[i].start);
	}
	return true;
}

enum unspool_error image_read_headers(struct unspool_image *image)
{
	enum unspool_error error;
	GElf_Shdr section;
	GElf_Ehdr header;

	if (!image->elf)
		return UNSPOOL_ERROR_MALFORMED;
	if (!gelf_getehdr(image->elf, &header))
		return UNSPOOL_ERROR_NOT_ELF;
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return UNSPOOL_ERROR_NOT_LOADABLE;
	image->arch = arch_for_elf(header.e_machine, header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4,
				   header.e_ident[EI_DATA] == ELFDATA2MSB);
	if (!image->arch)
		return UNSPOOL_ERROR_ARCHITECTURE;
	image->has_fixed_address = header.e_type == ET_EXEC;
	image->entry = header.e_entry & ~(uint64_t)image->arch->mode_bits;

	error = read_segments(image);
	if (error)
		return error;
	if (!find_code(image))
		return UNSPOOL_ERROR_NO_MEMORY;
	read_debug_link(image);

	if (elf_section_by_name(image->elf, ".sframe", &section))
		image->sframe.address = section.sh_addr;
	if (elf_section_by_name(image->elf, ".eh_frame", &section)) {
		image->eh_frame.address = section.sh_addr;
		image->eh_frame.size = section.sh_size;
	}
	image->has_go_note |= elf_section_by_name(image->elf, ".go.buildinfo", &section) != NULL;
	if (elf_section_by_name(image->elf, ".got", &section))
		image->eh_frame.data_base = section.sh_addr;
	if (elf_section_by_name(image->elf, ".text", &section))
		image->eh_frame.text_base = section.sh_addr;
	return UNSPOOL_OK;
}

bool image_starts_program_at(struct unspool_image *image, uint64_t address)
{
	struct reader entries;

	if (address != image->entry || image->has_fixed_address || !image->dynamic)
		return address == image->entry && image->has_fixed_address;
	entries = image_reader(image, image->dynamic, MAX_DYNAMIC_SIZE);
	for (uint64_t tag; (tag = reader_unsigned(&entries, image->arch->word_size));) {
		uint64_t value = reader_unsigned(&entries, image->arch->word_size);

		if (tag == DT_FLAGS_1)
			return value & DF_1_PIE;
	}
	return false;
}
