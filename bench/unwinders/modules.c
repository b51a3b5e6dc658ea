#include "bench/unwinders/modules.h"

#include <string.h>

static void module_clear(gpointer pointer)
{
	g_mapped_file_unref(((struct module *)pointer)->file);
}

/* The ELF headers are not checked here, because libunspool has already accepted the file. */
static void add_module(GArray *modules, const struct mapping_event *mapping)
{
	struct module module = { .start = UINT64_MAX,
				 .fd = unspool_image_fd(mapping->binary->image) };
	uint64_t text_start, text_end, text_offset;
	const Elf64_Ehdr *header;

	module.file = g_mapped_file_new_from_fd(module.fd, false, NULL);
	if (!module.file)
		return;
	header = (const void *)g_mapped_file_get_contents(module.file);
	module.headers = (const void *)((const char *)header + header->e_phoff);
	module.header_count = header->e_ident[EI_CLASS] == ELFCLASS64 ? header->e_phnum : 0;
	unspool_image_text(mapping->binary->image, &text_start, &text_end, &text_offset);
	module.bias = mapping->start - mapping->offset + text_offset - text_start;
	for (size_t i = 0; i < module.header_count; i++) {
		const Elf64_Phdr *segment = &module.headers[i];

		if (segment->p_type != PT_LOAD)
			continue;
		module.start = MIN(module.start, module.bias + segment->p_vaddr);
		module.end = MAX(module.end, module.bias + segment->p_vaddr + segment->p_filesz);
	}
	g_array_append_val(modules, module);
}

GArray *modules_load(const struct world *world)
{
	GArray *modules = g_array_new(false, false, sizeof(struct module));

	g_array_set_clear_func(modules, module_clear);
	for (guint i = 0; i < world->mappings->len; i++) {
		const struct mapping_event *mapping = world_mapping(world, i);

		if (mapping->binary->image && !modules_find(modules, mapping->end - (uint64_t)1))
			add_module(modules, mapping);
	}
	return modules;
}

const struct module *modules_find(const GArray *modules, uint64_t address)
{
	for (guint i = 0; i < modules->len; i++) {
		const struct module *module = &g_array_index(modules, struct module, i);

		if (address >= module->start && address < module->end)
			return module;
	}
	return NULL;
}

const void *module_bytes(const struct module *module, uint64_t address, size_t size)
{
	for (size_t i = 0; module && i < module->header_count; i++) {
		const Elf64_Phdr *segment = &module->headers[i];
		uint64_t offset = address - module->bias - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && offset < segment->p_filesz &&
		    segment->p_offset + offset + size <= g_mapped_file_get_length(module->file))
			return g_mapped_file_get_contents(module->file) + segment->p_offset +
			       offset;
	}
	return NULL;
}

bool modules_read_word(const GArray *modules, const struct unspool_snapshot *snapshot,
		       uint64_t address, uint64_t *ret)
{
	const struct unspool_range *stack = snapshot->ranges;
	uint64_t offset = address - stack->address;
	const void *bytes;

	if (offset < stack->size && stack->size - offset >= sizeof(*ret))
		bytes = (const char *)stack->bytes + offset;
	else
		bytes = module_bytes(modules_find(modules, address), address, sizeof(*ret));
	if (bytes)
		memcpy(ret, bytes, sizeof(*ret));
	return bytes;
}
