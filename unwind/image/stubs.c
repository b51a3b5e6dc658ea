#include "unwind/image/stubs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A GOT slot, and the index of the stub that jumps through it. */
struct jump_slot {
	uint64_t address;
	size_t stub;
};

struct jump_slots {
	VECTOR(struct jump_slot) sorted;
};

/* Runs one instruction of a stub. Returns the address that it loads from, or 0. */
static uint64_t loaded_address(const struct instruction *instruction, uint64_t *registers,
			       uint64_t got)
{
	uint64_t address = 0;

	for (size_t i = 0; i < instruction->operation_count; i++) {
		const struct operation *operation = &instruction->operations[i];
		uint64_t base = operation->base == NO_REGISTER ? 0 : registers[operation->base];

		/* One that the stub did not set holds the GOT's address, as ebx does on i386. */
		if (operation->base != NO_REGISTER && !base)
			base = got;
		if (operation->kind == OPERATION_LOAD)
			address = base + (uint64_t)operation->constant;
		else if (operation->kind == OPERATION_ADD)
			registers[operation->value] = base + (uint64_t)operation->constant;
	}
	return address;
}

static void scan_section(struct stubs *stubs, struct analyser *analyser,
			 const struct code_section *section, uint64_t got, struct jump_slots *slots)
{
	uint64_t registers[MAX_REGISTERS + 1] = { 0 }, start = section->start, slot = 0;
	struct instruction instruction;
	const struct instruction_info *info = &instruction.info;

	for (uint64_t at = start; at < section->end; at += info->length) {
		size_t size = DECODE_WINDOW;
		const uint8_t *code = object_load(analyser->object, at, &size);
		uint64_t loaded;

		if (!code || !analyser->object->arch->decode(analyser->decoder, code, size, at,
							     &instruction))
			return;
		loaded = arch_truncate(analyser->object->arch,
				       loaded_address(&instruction, registers, got));
		slot = loaded ? loaded : slot;
		if (falls_through(info) && !(info->is_padding && at == start))
			continue;
		if (info->flow == FLOW_JUMP_INDIRECT &&
		    vector_push(&stubs->sorted, (struct stub){ start, at + info->length, NULL }))
			(void)vector_push(&slots->sorted,
					  (struct jump_slot){ slot, stubs->sorted.count - 1 });
		/* The push $INDEX; jmp PLT0 of lazy binding belongs to the stub before it. */
		else if (stubs->sorted.count &&
			 stubs->sorted.items[stubs->sorted.count - 1].end == start)
			stubs->sorted.items[stubs->sorted.count - 1].end = at + info->length;
		start = at + info->length;
	}
}

/* An IRELATIVE relocation has no symbol, and takes the name of the ifunc resolver in its addend. */
static const char *relocated_name(struct object *object, const GElf_Shdr *relocations,
				  const GElf_Rela *relocation)
{
	Elf_Scn *symbols = elf_getscn(object->elf, relocations->sh_link);
	const struct symbol *resolver;
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!GELF_R_SYM(relocation->r_info)) {
		resolver = symbol_at(object_symbols(object), (uint64_t)relocation->r_addend);
		return resolver ? resolver->name : NULL;
	}
	if (!gelf_getshdr(symbols, &header) ||
	    !gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
		return NULL;
	return elf_strptr(object->elf, header.sh_link, symbol.st_name);
}

static bool read_relocation(Elf_Data *data, int index, GElf_Rela *ret)
{
	GElf_Rel plain;

	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, ret);
	if (!gelf_getrel(data, index, &plain))
		return false;
	*ret = (GElf_Rela){ plain.r_offset, plain.r_info, 0 };
	return true;
}

static void name_stubs(struct stubs *stubs, struct object *object, Elf_Scn *section,
		       const struct jump_slots *slots)
{
	GElf_Rela relocation;
	GElf_Shdr header;
	Elf_Data *data;

	if (!gelf_getshdr(section, &header) ||
	    (header.sh_type != SHT_RELA && header.sh_type != SHT_REL) ||
	    !(header.sh_flags & SHF_ALLOC) || !(data = elf_getdata(section, NULL)))
		return;
	for (int i = 0; read_relocation(data, i, &relocation); i++) {
		size_t after = vector_count_up_to(&slots->sorted, relocation.r_offset);
		struct stub *stub;
		const char *name;

		if (!after || !slots->sorted.items ||
		    slots->sorted.items[after - 1].address != relocation.r_offset)
			continue;
		stub = &stubs->sorted.items[slots->sorted.items[after - 1].stub];
		name = stub->name ? NULL : relocated_name(object, &header, &relocation);
		if (name && asprintf(&stub->name, "%.*s@plt", (int)strcspn(name, "@"), name) < 0)
			stub->name = NULL;
	}
}

static void load_stubs(struct stubs *stubs, struct analyser *analyser)
{
	struct object *object = analyser->object;
	struct jump_slots slots = { 0 };
	uint64_t got = object->sections.got;
	GElf_Shdr header;

	stubs->loaded = true;
	if (!analyser_decoder(analyser) || !mirror_is_current(&object->file))
		return;
	if (elf_section_by_name(object->elf, ".got.plt", &header))
		got = header.sh_addr;
	for (size_t i = 0; i < object->code.count; i++) {
		if (object->code.items[i].is_plt)
			scan_section(stubs, analyser, &object->code.items[i], got, &slots);
	}
	vector_sort(&slots.sorted, compare_keys);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));)
		name_stubs(stubs, object, section, &slots);
	free(slots.sorted.items);
}

const struct stub *stub_find(struct stubs *stubs, struct analyser *analyser, uint64_t address)
{
	const struct code_section *section = object_code_section(analyser->object, address);
	const struct stub *stub;
	size_t after;

	if (!section || !section->is_plt)
		return NULL;
	if (!stubs->loaded)
		load_stubs(stubs, analyser);
	after = vector_count_up_to(&stubs->sorted, address);
	stub = after ? &stubs->sorted.items[after - 1] : NULL;
	return stub && stub->name && address < stub->end ? stub : NULL;
}

void stubs_narrow(const struct stubs *stubs, uint64_t address, struct code_range *range)
{
	for (size_t i = 0; i < stubs->sorted.count; i++) {
		const struct stub *stub = &stubs->sorted.items[i];

		if (stub->name && stub->end <= address)
			range->start = MAX(range->start, stub->end);
		else if (stub->name)
			range->end = MIN(range->end, stub->start);
	}
}

void stubs_clear(struct stubs *stubs)
{
	for (size_t i = 0; i < stubs->sorted.count; i++)
		free(stubs->sorted.items[i].name);
	free(stubs->sorted.items);
}
