#include "profiler/sources/core/core_file.h"

#include <errno.h>
#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/base/files.h"

#define MAX_NOTES_SIZE (256 << 20)

static const struct unspool_arch *arch_of(const GElf_Ehdr *header)
{
	static const struct {
		uint16_t machine;
		const char *name;
	} names[] = { { EM_X86_64, "x86_64" },
		      { EM_386, "i386" },
		      { EM_AARCH64, "aarch64" },
		      { EM_ARM, "arm" },
		      { EM_PPC, "ppc" } };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (names[i].machine == header->e_machine)
			return unspool_arch_find(names[i].name);
	}
	return NULL;
}

static uint64_t word_at(const struct core_file *core, const uint8_t *bytes, size_t index)
{
	size_t word = unspool_arch_word_size(core->arch);

	return target_word(core->arch, bytes + index * word, word);
}

/*
 * NT_PRSTATUS holds a struct elf_prstatus:
 *
 *   16 bytes  pr_info, pr_cursig
 *    2 words  pr_sigpend, pr_sighold
 *   16 bytes  pr_pid (the tid), pr_ppid, pr_pgrp, pr_sid
 *    8 words  four struct timevals
 *             pr_reg
 */
static void read_thread(struct core_file *core, const uint8_t *bytes, size_t size)
{
	size_t word = unspool_arch_word_size(core->arch), tid_offset = 16 + 2 * word,
	       registers_offset = tid_offset + 16 + 8 * word;
	struct thread_state state;

	if (size > registers_offset &&
	    thread_state_read(&state, core->arch, bytes + registers_offset,
			      size - registers_offset)) {
		state.tid = (int)target_word(core->arch, bytes + tid_offset, 4);
		g_array_append_val(core->threads, state);
	}
}

/* NT_FILE holds a count, a page size, {start, end, offset in pages} for each, then the paths. */
static void read_mappings(struct core_file *core, const uint8_t *bytes, size_t size)
{
	size_t word = unspool_arch_word_size(core->arch);
	uint64_t count = size < 2 * word ? UINT64_MAX : word_at(core, bytes, 0);
	const char *path, *end = (const char *)bytes + size;

	if (count > size / word / 3 || (2 + 3 * count) * word > size)
		return;
	path = (const char *)bytes + (2 + 3 * count) * word;
	for (size_t i = 0; i < count && memchr(path, '\0', (size_t)(end - path));
	     i++, path += strlen(path) + 1) {
		struct core_mapping mapping = {
			word_at(core, bytes, 2 + 3 * i), word_at(core, bytes, 3 + 3 * i),
			word_at(core, bytes, 4 + 3 * i) * word_at(core, bytes, 1), path
		};

		g_array_append_val(core->mappings, mapping);
	}
}

static void read_note(struct core_file *core, uint32_t type, const uint8_t *bytes, size_t size)
{
	/* A struct elf_prpsinfo ends in pr_fname[16] and pr_psargs[80]. */
	const size_t name_from_end = 16 + 80;

	if (type == NT_PRSTATUS)
		read_thread(core, bytes, size);
	if (type == NT_FILE)
		read_mappings(core, bytes, size);
	if (type == NT_PRPSINFO && size >= name_from_end)
		memcpy(core->name, bytes + size - name_from_end, sizeof(core->name) - 1);
	for (size_t i = 0; type == NT_AUXV && i + 2 <= size / unspool_arch_word_size(core->arch);
	     i += 2) {
		if (word_at(core, bytes, i) == AT_SYSINFO_EHDR)
			core->vdso = word_at(core, bytes, i + 1);
		if (word_at(core, bytes, i) == AT_ENTRY)
			core->entry = word_at(core, bytes, i + 1);
	}
}

static void read_notes(struct core_file *core, const GElf_Phdr *segment)
{
	Elf_Data *notes = elf_getdata_rawchunk(core->elf, (int64_t)segment->p_offset,
					       segment->p_filesz, ELF_T_NHDR);
	GElf_Nhdr note;

	for (size_t at = 0, name, value;
	     notes && (at = gelf_getnote(notes, at, &note, &name, &value));) {
		if (note.n_namesz >= 4 && memcmp((char *)notes->d_buf + name, "CORE", 4) == 0)
			read_note(core, note.n_type, (uint8_t *)notes->d_buf + value,
				  note.n_descsz);
	}
}

bool core_file_open(struct core_file *core, const char *path, GError **error)
{
	uint64_t notes_left = MAX_NOTES_SIZE;
	GElf_Ehdr header;
	GElf_Phdr segment;

	errno = 0;
	*core = (struct core_file){
		open_regular_file(path), .segments = g_array_new(false, false, sizeof(GElf_Phdr)),
		.threads = g_array_new(false, false, sizeof(struct thread_state)),
		.mappings = g_array_new(false, false, sizeof(struct core_mapping))
	};
	if (core->fd < 0)
		return fail(error, "cannot read %s: %s", path,
			    errno ? g_strerror(errno) : "it is not a regular file");
	elf_version(EV_CURRENT);
	core->elf = elf_begin(core->fd, ELF_C_READ, NULL);
	if (!gelf_getehdr(core->elf, &header) || header.e_type != ET_CORE)
		return fail(error, "%s is not a core file. If it is compressed, unpack it first",
			    path);
	core->arch = arch_of(&header);
	if (!core->arch)
		return fail(error, "%s is of an architecture that is not supported", path);
	for (int i = 0; gelf_getphdr(core->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			g_array_append_val(core->segments, segment);
		if (segment.p_type == PT_NOTE && segment.p_filesz <= notes_left) {
			notes_left -= segment.p_filesz;
			read_notes(core, &segment);
		}
	}
	return core->threads->len ||
	       fail(error, "%s holds no threads: it is damaged or cut short", path);
}

void core_file_close(struct core_file *core)
{
	g_array_unref(core->segments);
	g_array_unref(core->threads);
	g_array_unref(core->mappings);
	elf_end(core->elf);
	if (core->fd >= 0)
		close(core->fd);
}

size_t core_file_read(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct core_file *core = context;

	for (guint i = 0; i < core->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(core->segments, GElf_Phdr, i);
		uint64_t offset = address - segment->p_vaddr;
		ssize_t copied;

		if (offset >= segment->p_filesz)
			continue;
		copied = pread(core->fd, buffer, MIN(size, segment->p_filesz - offset),
			       (off_t)(segment->p_offset + offset));
		return copied < 0 ? 0 : (size_t)copied;
	}
	return 0;
}
