/* Pointers in an object's data, which some linkers leave to the loader to fill in. */
#include "unwind/object/object.h"

/* Finds the relative relocation at `offset` or, if that is 0, the one with that `addend`. */
static bool find_relative(struct object *object, uint64_t offset, uint64_t addend, GElf_Rela *ret)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_section_by_name(object->elf, ".rela.dyn", &header);
	Elf_Data *data =
		elf_getdata(section ?: elf_section_by_name(object->elf, ".rela", &header), NULL);

	for (int i = 0; gelf_getrela(data, i, ret); i++) {
		if (!GELF_R_SYM(ret->r_info) &&
		    (offset ? ret->r_offset == offset : (uint64_t)ret->r_addend == addend))
			return true;
	}
	return false;
}

uint64_t object_pointer(struct object *object, uint64_t address)
{
	struct reader cell = object_reader(object, address, object->arch->word_size);
	uint64_t value = reader_unsigned(&cell, object->arch->word_size);
	GElf_Rela relocation;

	if (value)
		return value - object->load_bias;
	return !cell.failed && find_relative(object, address, 0, &relocation)
		       ? (uint64_t)relocation.r_addend
		       : 0;
}

uint64_t object_relocation_to(struct object *object, uint64_t target)
{
	GElf_Rela relocation;

	return find_relative(object, 0, target, &relocation) ? relocation.r_offset : 0;
}
