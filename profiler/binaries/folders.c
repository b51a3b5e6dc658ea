#include "profiler/binaries/folders.h"

#include <elfutils/libdwelf.h>
#include <fts.h>
#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/base/hexadecimal.h"
#include "profiler/binaries/debug_file.h"

#define MOST_FILES 200000
#define PERF_ID_DIGITS 40

/* The best files that have one build id. */
struct entry {
	struct found_files files;
	unsigned binary_rank;
	unsigned debug_rank;
};

struct folders {
	char **directories;
	bool is_read;
	GStringChunk *strings;
	GHashTable *by_id;
	/* The recorded paths for which a file was refused. */
	GHashTable *refused;
};

struct folders *folders_new(char **directories)
{
	struct folders folders = { directories, false, g_string_chunk_new(4096),
				   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
				   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };

	return g_memdup2(&folders, sizeof(folders));
}

void folders_free(struct folders *folders)
{
	g_string_chunk_free(folders->strings);
	g_hash_table_unref(folders->by_id);
	g_hash_table_unref(folders->refused);
	g_free(folders);
}

/* perf pads a short build id with zeros, and truncates a long one. */
static char *key_of(const char *build_id)
{
	char *key = g_strnfill(PERF_ID_DIGITS, '0');

	memcpy(key, build_id, strnlen(build_id, PERF_ID_DIGITS));
	return key;
}

static bool has_code(Elf *elf)
{
	Elf_Scn *section = elf_nextscn(elf, NULL);
	GElf_Shdr header;

	if (!section)
		return true;
	for (; section && gelf_getshdr(section, &header); section = elf_nextscn(elf, section)) {
		if (header.sh_flags & SHF_EXECINSTR)
			return header.sh_type != SHT_NOBITS;
	}
	return false;
}

static void add_file(struct folders *folders, Elf *elf, const char *path, const char *build_id)
{
	g_autofree char *key = key_of(build_id);
	struct entry *entry = g_hash_table_lookup(folders->by_id, key);
	unsigned rank =
		2 * (find_section(elf, ".debug_info") || find_section(elf, ".zdebug_info")) +
		(find_section(elf, ".symtab") != NULL);

	path = g_string_chunk_insert_const(folders->strings, path);
	if (!entry)
		g_hash_table_insert(folders->by_id, g_steal_pointer(&key),
				    entry = g_new0(struct entry, 1));
	if (rank + 1 > entry->binary_rank && has_code(elf)) {
		entry->files.binary = path;
		entry->binary_rank = rank + 1;
	}
	if (rank > entry->debug_rank) {
		entry->files.debug = path;
		entry->debug_rank = rank;
	}
}

/* Returns its build id, for g_free: "" if it has none, and NULL if it is no ELF file. */
static char *examine(struct folders *folders, const char *path)
{
	int fd = open_regular_file(path);
	Elf *elf = fd >= 0 && elf_version(EV_CURRENT) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	char *build_id = NULL;

	if (elf_kind(elf) == ELF_K_ELF) {
		const void *id = NULL;
		ssize_t size = dwelf_elf_gnu_build_id(elf, &id);

		build_id = size > 0 ? hexadecimal(id, (size_t)size) : g_strdup("");
		if (size > 0)
			add_file(folders, elf, path, build_id);
	}
	elf_end(elf);
	if (fd >= 0)
		close(fd);
	return build_id;
}

static void read_all(struct folders *folders)
{
	FTS *walk =
		fts_open(folders->directories, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	unsigned count = 0;

	folders->is_read = true;
	for (FTSENT *file; walk && (file = fts_read(walk)) && ++count <= MOST_FILES;) {
		if (file->fts_info == FTS_F || file->fts_info == FTS_SL)
			g_free(examine(folders, file->fts_path));
	}
	if (count > MOST_FILES)
		say("--binaries and --debug-dir hold over %d files. The rest are found only by "
		    "name",
		    MOST_FILES);
	if (walk)
		fts_close(walk);
}

/* The paths at which the file would be expected, the likeliest first. */
static GPtrArray *expected_paths(const struct folders *folders, const char *path,
				 const char *build_id)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	for (char **directory = folders->directories; *directory; directory++) {
		if (strlen(build_id) > 2)
			g_ptr_array_add(paths, g_strdup_printf("%s/.build-id/%.2s/%s.debug",
							       *directory, build_id, build_id + 2));
		for (const char *tail = strchr(path, '/'); tail; tail = strchr(tail + 1, '/')) {
			char *whole = g_build_filename(*directory, tail, NULL);

			g_ptr_array_add(paths, whole);
			if (build_id[0])
				g_ptr_array_add(paths, g_strconcat(whole, ".debug", NULL));
		}
	}
	return paths;
}

struct found_files folders_find(struct folders *folders, const char *path, const char *build_id)
{
	g_autoptr(GPtrArray) expected = expected_paths(folders, path, build_id);
	g_autofree char *key = key_of(build_id), *refusal = NULL;
	const struct entry *entry;

	for (guint i = 0; i < expected->len; i++) {
		g_autofree char *found = examine(folders, expected->pdata[i]);

		if (found && !build_id[0])
			return (struct found_files){ g_string_chunk_insert_const(
				folders->strings, expected->pdata[i]) };
		if (found && !refusal)
			refusal = g_strdup_printf("%s was not used for %s: its build id is %s, and "
						  "the recording has %s",
						  (char *)expected->pdata[i], path,
						  found[0] ? found : "missing", build_id);
	}
	if (!build_id[0])
		return (struct found_files){ 0 };
	if (!folders->is_read)
		read_all(folders);
	entry = g_hash_table_lookup(folders->by_id, key);
	if (!entry && refusal && g_hash_table_add(folders->refused, g_strdup(path)))
		say("%s", refusal);
	return entry ? entry->files : (struct found_files){ 0 };
}

bool folders_have_refused(const struct folders *folders, const char *path)
{
	return g_hash_table_contains(folders->refused, path);
}
