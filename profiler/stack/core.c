/* `unspool stack --core`: rebuilds the address space of a core file, and unwinds its threads. */
#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/base/files.h"
#include "profiler/sources/core/core_file.h"
#include "profiler/stack/sources.h"

#define PAGE_MASK UINT64_C(4095)

struct core_reader {
	struct core_file core;
	struct dump *dump;
	int pid;
};

static struct event *new_event(const struct core_reader *reader, enum event_kind kind,
			       const char *text)
{
	struct event *event = event_new_with_text(kind, text, strlen(text));

	event->pid = event->tid = (uint32_t)reader->pid;
	return event;
}

static void map(struct core_reader *reader, struct binary *binary, uint64_t start, uint64_t end,
		uint64_t offset)
{
	struct event *event = new_event(reader, EVENT_MAPPING, "");

	event->mapping = (struct mapping_event){ start, end, offset, .binary = binary };
	dump_apply(reader->dump, event);
}

/*
 * A core holds the first page of each mapped ELF file, at `header`. The build id there verifies the
 * file on disk. If that file cannot be used, what the core holds of it is.
 */
static struct binary *open_file(struct core_reader *reader, const char *path, uint64_t header)
{
	struct binaries *binaries = dump_binaries(reader->dump);
	struct binary *loaded = binaries_from_memory(binaries, path, header, core_file_read,
						     &reader->core),
		      *file;
	g_autoptr(Event) event = new_event(reader, EVENT_MAPPING, path);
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

/* NT_FILE gives no permissions, so a mapping counts as code if it overlaps its file's text. */
static void map_files(struct core_reader *reader, const char *program)
{
	const GArray *mappings = reader->core.mappings;
	struct binary *binary = NULL;

	for (guint i = 0; i < mappings->len; i++) {
		const struct core_mapping *mapping =
			&g_array_index(mappings, struct core_mapping, i);
		uint64_t start, end, offset;

		if (i == 0 || strcmp(mapping->path, mapping[-1].path) != 0)
			binary = open_file(reader, program && i == 0 ? program : mapping->path,
					   mapping->start);
		if (!binary->image)
			continue;
		unspool_image_text(binary->image, &start, &end, &offset);
		if (mapping->offset < offset + end - start &&
		    mapping->offset + mapping->end - mapping->start > offset)
			map(reader, binary, mapping->start, mapping->end, mapping->offset);
	}
}

static void map_text(struct core_reader *reader, struct binary *binary, uint64_t bias)
{
	uint64_t start, end, offset;

	unspool_image_text(binary->image, &start, &end, &offset);
	map(reader, binary, start + bias, end + bias, offset);
}

/* An emulator's core has no NT_FILE note. AT_ENTRY minus e_entry gives the program's load bias. */
static bool map_program(struct core_reader *reader, const char *program, GError **error)
{
	struct binary *binary = open_file(reader, program, 0);
	GElf_Ehdr header = { 0 };
	Elf *elf;

	if (!binary->image)
		return fail(error, "cannot use %s: %s", program,
			    binary->problem ?: "it is not an ELF file");
	elf = elf_begin(unspool_image_fd(binary->image), ELF_C_READ, NULL);
	gelf_getehdr(elf, &header);
	elf_end(elf);
	map_text(reader, binary, (reader->core.entry - header.e_entry) & ~PAGE_MASK);
	return true;
}

/*
 * Maps the vDSO, and as JIT code, each executable segment that was dumped whole and is in no file.
 */
static void map_vdso_and_jit_code(struct core_reader *reader)
{
	struct core_file *core = &reader->core;
	struct binaries *binaries = dump_binaries(reader->dump);
	struct binary *vdso =
		binaries_from_memory(binaries, "[vdso]", core->vdso, core_file_read, core);
	struct binary *anonymous = binaries_placeholder(binaries, "[anonymous]");
	struct unspool_location location = { .size = sizeof(location) };

	anonymous->is_generated = true;
	if (vdso)
		map_text(reader, vdso, core->vdso);
	for (guint i = 0; i < core->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(core->segments, GElf_Phdr, i);
		const struct unspool_space *space = dump_space(reader->dump);

		if ((segment->p_flags & PF_X) && segment->p_filesz == segment->p_memsz &&
		    unspool_space_locate(space, segment->p_vaddr, &location) != UNSPOOL_OK &&
		    unspool_space_locate(space, segment->p_vaddr + segment->p_memsz / 2,
					 &location) != UNSPOOL_OK)
			map(reader, anonymous, segment->p_vaddr,
			    segment->p_vaddr + segment->p_memsz, 0);
	}
}

static bool print_threads(struct core_reader *reader, const char *program, GError **error)
{
	const struct core_file *core = &reader->core;
	g_autofree char *path = program ? g_canonicalize_filename(program, NULL) : NULL;

	dump_apply(reader->dump, new_event(reader, EVENT_NAME, core->name));
	if (!core->mappings->len && !program)
		return fail(error, "the core does not say which files were mapped. Name its "
				   "program with --exe");
	if (core->mappings->len)
		map_files(reader, path);
	else if (!map_program(reader, path, error))
		return false;
	if (unspool_space_arch(dump_space(reader->dump)) != core->arch)
		return fail(
			error,
			"none of the core's files was found for %s. Name its program with --exe",
			unspool_arch_name(core->arch));
	map_vdso_and_jit_code(reader);
	for (guint i = 0; i < core->threads->len; i++) {
		const struct thread_state *state =
			&g_array_index(core->threads, struct thread_state, i);

		dump_walk(reader->dump,
			  &(struct unspool_snapshot){ dump_space(reader->dump), state->pc,
						      state->registers, state->known_registers });
		dump_copy_chain(reader->dump, state,
				(struct memory_reader){ core_file_read, &reader->core });
		dump_keep(reader->dump, state->tid);
		dump_set_wait(
			reader->dump, state->tid,
			mutex_wait_read((struct memory_reader){ core_file_read, &reader->core },
					unspool_space_arch(dump_space(reader->dump)),
					state->call_argument));
	}
	return true;
}

bool print_core(const char *path, const char *program, const struct pipeline_options *options,
		const struct listing_style *style, GError **error)
{
	struct core_reader reader = { 0 };
	bool is_read = core_file_open(&reader.core, path, error);

	if (is_read) {
		reader.pid = g_array_index(reader.core.threads, struct thread_state, 0).tid;
		reader.dump = dump_new(options, reader.pid, core_file_read, &reader.core);
		is_read = print_threads(&reader, program, error);
		if (is_read)
			dump_print(reader.dump, style);
		dump_free(reader.dump);
	}
	core_file_close(&reader.core);
	return is_read;
}
