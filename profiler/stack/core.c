/* The stacks in a core file. */
#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/base/files.h"
#include "profiler/sources/core/core_file.h"
#include "profiler/stack/sources.h"

#define PAGE_MASK UINT64_C(4095)

struct inspection {
	struct core_file core;
	struct dump *dump;
	int pid;
};

static struct event *new_event(const struct inspection *inspection, enum event_kind kind,
			       const char *text)
{
	struct event *event = event_new_with_text(kind, text, strlen(text));

	event->pid = event->tid = (uint32_t)inspection->pid;
	return event;
}

static void map(struct inspection *inspection, struct binary *binary, uint64_t start, uint64_t end,
		uint64_t offset)
{
	struct event *event = new_event(inspection, EVENT_MAPPING, "");

	event->mapping = (struct mapping_event){ start, end, offset, .binary = binary };
	dump_apply(inspection->dump, event);
}

/* A core keeps each file's first page, whose build id tells whether the file is still the same. */
static struct binary *open_file(struct inspection *inspection, const char *path, uint64_t header)
{
	struct binaries *binaries = dump_binaries(inspection->dump);
	struct binary *loaded = binaries_from_memory(binaries, path, header, core_file_read,
						     &inspection->core),
		      *file;
	g_autofree struct event *event = new_event(inspection, EVENT_MAPPING, path);
	struct file_identity *identity = &event->mapping.identity;
	const uint8_t *id;

	if (loaded) {
		identity->build_id_size =
			(uint8_t)MIN(unspool_image_build_id(loaded->image, &id), MAX_BUILD_ID_SIZE);
		memcpy(identity->build_id, id, identity->build_id_size);
	}
	file = binaries_open(binaries, event);
	if (file->image || !loaded)
		return file;
	loaded->problem = file->problem;
	return loaded;
}

/* The notes do not say which mappings are code, but the file does. */
static void map_files(struct inspection *inspection, const char *program)
{
	const GArray *mappings = inspection->core.mappings;
	struct binary *binary = NULL;

	for (guint i = 0; i < mappings->len; i++) {
		const struct core_mapping *mapping =
			&g_array_index(mappings, struct core_mapping, i);
		uint64_t start, end, offset;

		if (i == 0 || strcmp(mapping->path, mapping[-1].path) != 0)
			binary = open_file(inspection, program && i == 0 ? program : mapping->path,
					   mapping->start);
		if (!binary->image)
			continue;
		unspool_image_text(binary->image, &start, &end, &offset);
		if (mapping->offset < offset + end - start &&
		    mapping->offset + mapping->end - mapping->start > offset)
			map(inspection, binary, mapping->start, mapping->end, mapping->offset);
	}
}

static void map_whole(struct inspection *inspection, struct binary *binary, uint64_t bias)
{
	uint64_t start, end, offset;

	unspool_image_text(binary->image, &start, &end, &offset);
	map(inspection, binary, start + bias, end + bias, offset);
}

/* An emulator's core names no files. The entry point shows where the program was. */
static bool map_program(struct inspection *inspection, const char *program, GError **error)
{
	struct binary *binary = open_file(inspection, program, 0);
	GElf_Ehdr header = { 0 };
	Elf *elf;

	if (!binary->image)
		return fail(error, "cannot use %s: %s", program,
			    binary->problem ?: "it is not an ELF file");
	elf = elf_begin(unspool_image_fd(binary->image), ELF_C_READ, NULL);
	gelf_getehdr(elf, &header);
	elf_end(elf);
	map_whole(inspection, binary, (inspection->core.entry - header.e_entry) & ~PAGE_MASK);
	return true;
}

static void map_rest(struct inspection *inspection)
{
	struct core_file *core = &inspection->core;
	struct binaries *binaries = dump_binaries(inspection->dump);
	struct binary *vdso =
		binaries_from_memory(binaries, "[vdso]", core->vdso, core_file_read, core);
	struct binary *anonymous = binaries_placeholder(binaries, "[anonymous]");
	struct unspool_location location = { .size = sizeof(location) };

	anonymous->is_generated = true;
	if (vdso)
		map_whole(inspection, vdso, core->vdso);
	for (guint i = 0; i < core->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(core->segments, GElf_Phdr, i);
		const struct unspool_space *space = dump_space(inspection->dump);

		if ((segment->p_flags & PF_X) && segment->p_filesz == segment->p_memsz &&
		    unspool_space_locate(space, segment->p_vaddr, &location) != UNSPOOL_OK &&
		    unspool_space_locate(space, segment->p_vaddr + segment->p_memsz / 2,
					 &location) != UNSPOOL_OK)
			map(inspection, anonymous, segment->p_vaddr,
			    segment->p_vaddr + segment->p_memsz, 0);
	}
}

static bool print_threads(struct inspection *inspection, const char *program, GError **error)
{
	const struct core_file *core = &inspection->core;
	g_autofree char *path = program ? g_canonicalize_filename(program, NULL) : NULL;

	dump_apply(inspection->dump, new_event(inspection, EVENT_NAME, core->name));
	if (!core->mappings->len && !program)
		return fail(error, "the core does not say which files were mapped. Name its "
				   "program with --exe");
	if (core->mappings->len)
		map_files(inspection, path);
	else if (!map_program(inspection, path, error))
		return false;
	if (unspool_space_arch(dump_space(inspection->dump)) != core->arch)
		return fail(
			error,
			"none of the core's files was found for %s. Name its program with --exe",
			unspool_arch_name(core->arch));
	map_rest(inspection);
	for (guint i = 0; i < core->threads->len; i++) {
		const struct thread_state *state =
			&g_array_index(core->threads, struct thread_state, i);

		dump_walk(inspection->dump,
			  &(struct unspool_snapshot){ dump_space(inspection->dump), state->pc,
						      state->registers, state->known_registers });
		dump_keep(inspection->dump, state->tid);
	}
	return true;
}

bool print_core(const char *path, const char *program, const struct pipeline_options *options,
		GError **error)
{
	struct inspection inspection = { 0 };
	bool is_read = core_file_open(&inspection.core, path, error);

	if (is_read) {
		inspection.pid = g_array_index(inspection.core.threads, struct thread_state, 0).tid;
		inspection.dump =
			dump_new(options, inspection.pid, core_file_read, &inspection.core);
		is_read = print_threads(&inspection, program, error);
		if (is_read)
			dump_print(inspection.dump, options->naming.with_inlines);
		dump_free(inspection.dump);
	}
	core_file_close(&inspection.core);
	return is_read;
}
