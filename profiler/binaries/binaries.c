#include "profiler/binaries/binaries.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/base/hexadecimal.h"
#include "profiler/binaries/archive.h"
#include "profiler/binaries/places.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"

/* A vDSO below this address is a 32-bit process's, and differs from ours. */
#define LOWEST_64_BIT_ADDRESS (UINT64_C(1) << 32)

#define MOST_OPEN_FILES 512
#define MOST_WARNINGS 8

struct binaries *binaries_new(bool is_live, char **debug_directories)
{
	struct binaries *binaries = g_new0(struct binaries, 1);
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	binaries->most_open = MIN(files.rlim_cur / 4, MOST_OPEN_FILES);
	binaries->is_live = is_live;
	binaries->debug_directories = debug_directories;
	binaries->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	binaries->all = g_ptr_array_new_with_free_func((GDestroyNotify)binary_free);
	return binaries;
}

void binaries_free(struct binaries *binaries)
{
	g_hash_table_unref(binaries->by_key);
	g_ptr_array_unref(binaries->all);
	g_free(binaries);
}

/* Takes `binary`. If `key` is present already, frees it and returns the existing one. */
static struct binary *add_or_reuse(struct binaries *binaries, const char *key,
				   struct binary *binary)
{
	struct binary *existing = g_hash_table_lookup(binaries->by_key, key);

	if (existing) {
		binary_free(binary);
		return existing;
	}
	g_hash_table_insert(binaries->by_key, g_strdup(key), binary);
	g_ptr_array_add(binaries->all, binary);
	return binary;
}

struct binary *binaries_placeholder(struct binaries *binaries, const char *path)
{
	g_autofree char *key = g_strconcat("name ", path, NULL);

	return add_or_reuse(binaries, key, binary_new(path, NULL));
}

struct binary *binaries_from_memory(struct binaries *binaries, const char *path, uint64_t address,
				    unspool_read_function *read, void *context)
{
	g_autofree char *key = g_strdup_printf("memory %" PRIx64, address);
	struct binary *binary = binary_new(path, binaries->debug_directories);

	binary_open_loaded(binary, address, read, context);
	binary = add_or_reuse(binaries, key, binary);
	return binary->image ? binary : NULL;
}

/* The search for one mapping's binary. Each step returns NULL to leave it to the next. */
struct search {
	struct binaries *binaries;
	struct event *event;
	const struct file_identity *identity;
	const char *path;
	/* What to tell the user if no step succeeds. */
	const char *problem;
	struct found_files in_folders;
};

static struct binary *find_by_build_id(const struct search *search)
{
	g_autofree char *id =
		hexadecimal(search->identity->build_id, search->identity->build_id_size);

	return id ? g_hash_table_lookup(search->binaries->by_key, id) : NULL;
}

int copy_own_vdso(void)
{
	const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	return file_from_bytes(
		vdso, vdso ? vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize : 0);
}

/* All 64-bit processes of one kernel have the same vDSO, so ours serves. */
static struct binary *find_vdso(struct search *search)
{
	struct binary *binary = g_hash_table_lookup(search->binaries->by_key, "vdso");

	if (strcmp(search->path, "[vdso]") != 0)
		return NULL;
	search->problem = "it is a 32-bit process's";
	if (search->event->mapping.start < LOWEST_64_BIT_ADDRESS)
		return NULL;
	search->problem = "it is another kernel's";
	if (!binary) {
		binary = add_or_reuse(search->binaries, "vdso",
				      binary_new("[vdso]", search->binaries->debug_directories));
		binary_open_file(binary, copy_own_vdso());
	}
	return !search->identity->build_id_size || binary_has_build_id(binary, search->identity)
		       ? binary
		       : NULL;
}

static bool is_anonymous(const char *path)
{
	return path[0] != '/' || g_str_has_prefix(path, "//anon") ||
	       g_str_has_prefix(path, "/dev/zero") || g_str_has_prefix(path, "/anon_hugepage") ||
	       g_str_has_prefix(path, "/SYSV");
}

static struct binary *find_anonymous(const struct search *search)
{
	const char *path = search->path;
	struct binary *binary;

	if (!is_anonymous(path) || strcmp(path, "[vdso]") == 0)
		return NULL;
	binary = binaries_placeholder(search->binaries, path[0] == '[' ? path : "[anonymous]");
	binary->is_generated = true;
	return binary;
}

/* An open file survives its removal, so files are held up to the limit, and past it if need be. */
static void spare_descriptor(const struct binaries *binaries, struct binary *binary, ino_t inode)
{
	int fd;

	if (binaries->all->len < binaries->most_open)
		return;
	binary->reopened_inode = inode;
	fd = binary_reopen(binary);
	if (fd >= 0)
		close(fd);
	else
		binary->reopened_inode = 0;
}

/*
 * Opens the ELF file at offset `member` of `fd`, or finds it in the cache. The caller checks that
 * it is the one that was mapped.
 */
static struct binary *open_cached(const struct search *search, int fd, const struct stat *status,
				  uint64_t member)
{
	struct binaries *binaries = search->binaries;
	g_autofree char *key =
		g_strdup_printf("file %ju %ju %ju %jd.%ld", (uintmax_t)member,
				(uintmax_t)status->st_dev, (uintmax_t)status->st_ino,
				(intmax_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
	struct binary *binary = g_hash_table_lookup(binaries->by_key, key);

	if (binary)
		return binary;
	binary = binary_new(search->path, binaries->debug_directories);
	binary->debug_path = search->in_folders.debug;
	if (binaries->is_live)
		binary->root = root_open(search->event->tid);
	if (!member)
		spare_descriptor(binaries, binary, status->st_ino);
	binary_open_file(binary,
			 member ? copy_from_archive(fd, member) : fcntl(fd, F_DUPFD_CLOEXEC, 0));
	binary = add_or_reuse(binaries, binary->build_id ?: key, binary);
	g_hash_table_insert(binaries->by_key, g_steal_pointer(&key), binary);
	return binary;
}

/* NULL, with the reason in `*problem_ret`, unless `fd` is the file that was mapped. */
static struct binary *verify_file(const struct search *search, int fd, const char **problem_ret)
{
	const struct file_identity *identity = search->identity;
	struct binary *binary;
	struct stat status;
	uint64_t member;

	*problem_ret = "another file has taken its place";
	if (fstat(fd, &status) != 0 ||
	    (!identity->build_id_size &&
	     !may_be_mapped_file(fd, &status, identity, search->binaries->recorded_at)))
		return NULL;
	member = find_in_archive(fd, search->event->mapping.offset);
	binary = open_cached(search, fd, &status, member);
	*problem_ret = "its build id no longer matches the recording";
	/* A file that failed to open keeps its own `problem`, which is more specific. */
	if (identity->build_id_size && !binary->problem && !binary_has_build_id(binary, identity))
		return NULL;
	search->event->mapping.offset -= member;
	return binary;
}

static void search_folders(struct search *search)
{
	g_autofree char *id = NULL;

	if (!search->binaries->folders || is_anonymous(search->path))
		return;
	id = hexadecimal(search->identity->build_id, search->identity->build_id_size);
	search->in_folders = folders_find(search->binaries->folders, search->path, id ?: "");
}

/* A copy has another inode, so without a build id there is nothing to check. */
static struct binary *find_in_folders(const struct search *search)
{
	int fd = search->in_folders.binary ? open_regular_file(search->in_folders.binary) : -1;
	struct binary *binary = NULL;
	struct stat status;

	if (fd < 0)
		return NULL;
	if (fstat(fd, &status) == 0) {
		binary = open_cached(search, fd, &status, 0);
		binary->is_unchecked |= !search->identity->build_id_size;
	}
	close(fd);
	return binary;
}

static struct binary *find_file(struct search *search)
{
	struct binary *binary = NULL;
	const char *problem;

	/* An unmatched [vdso] has no file, and /proc/PID/exe must not be mistaken for it. */
	if (search->binaries->is_live && search->path[0] != '/')
		return NULL;
	for (const struct file_place *place = file_places(search->binaries->is_live);
	     place->open && !binary; place++) {
		int fd = place->open(search->event);

		if (fd < 0 && errno == EMFILE)
			search->problem =
				"too many files are open. Raise the limit with `ulimit -n`";
		if (fd < 0)
			continue;
		binary = verify_file(search, fd, &problem);
		close(fd);
		if (!binary && place->kind == PLACE_EXPECTED)
			search->problem = problem;
		if (binary && place->kind == PLACE_PERF_CACHE)
			binary->why_copy = search->problem;
	}
	return binary;
}

static size_t read_target(void *event, uint64_t address, void *buffer, size_t size)
{
	return process_read((int)((struct event *)event)->tid, address, buffer, size);
}

/* The last resort. Loaded segments hold .eh_frame and .dynsym, but not .symtab. */
static struct binary *find_in_memory(const struct search *search)
{
	const struct file_identity *identity = search->identity;
	struct binaries *binaries = search->binaries;
	g_autofree char *key = g_strdup_printf("loaded %ju %ju %s", (uintmax_t)identity->device,
					       (uintmax_t)identity->inode, search->path);
	struct binary *binary =
		identity->build_id_size ? NULL : g_hash_table_lookup(binaries->by_key, key);
	uint64_t address;

	if (binary || !binaries->is_live ||
	    !(address = find_load_address((int)search->event->tid, search->event->mapping.start)))
		return binary;
	binary = binary_new(search->path, binaries->debug_directories);
	binary_open_loaded(binary, address, read_target, search->event);
	if (!binary->image || (identity->build_id_size && !binary_has_build_id(binary, identity))) {
		binary_free(binary);
		return NULL;
	}
	unspool_image_detach(binary->image);
	return add_or_reuse(binaries, identity->build_id_size ? binary->build_id : key, binary);
}

/* An unreadable memfd is taken for JIT code, which is not worth a warning. */
static struct binary *make_placeholder(const struct search *search)
{
	struct binary *binary = binaries_placeholder(search->binaries, search->path);

	binary->is_generated = g_str_has_prefix(search->path, "/memfd:");
	binary->problem = binary->is_generated ? NULL : search->problem;
	return binary;
}

struct binary *binaries_open(struct binaries *binaries, struct event *event)
{
	struct search search = { binaries, event, &event->mapping.identity, event_text(event),
				 "it is gone, or this user cannot read it" };
	struct binary *binary = find_by_build_id(&search);

	binary = binary ?: find_vdso(&search);
	binary = binary ?: find_anonymous(&search);
	if (!binary)
		search_folders(&search);
	if (!binary && search.identity->build_id_size)
		binary = find_in_folders(&search);
	binary = binary ?: find_file(&search);
	binary = binary ?: find_in_folders(&search);
	binary = binary ?: find_in_memory(&search);
	binary = binary ?: make_placeholder(&search);
	binary->used_at = monotonic_ns();
	/* A part of a file's data that has been made executable holds generated code. */
	if (binary->image && !event->mapping.is_data && event->mapping.end > event->mapping.start &&
	    !unspool_image_has_code(binary->image, event->mapping.offset,
				    event->mapping.end - event->mapping.start)) {
		search.path = "";
		return find_anonymous(&search);
	}
	return binary;
}

static bool is_unused(const struct binary *binary, uint64_t time)
{
	return binary->used_at && binary->used_at < time;
}

/*
 * Drops the keys of unused binaries. It also drops the "file" keys of those that can be found by
 * build id: every new copy of a library adds one, so they would pile up.
 */
static gboolean should_drop_key(gpointer key, gpointer value, gpointer time)
{
	const struct binary *binary = value;

	return is_unused(binary, *(uint64_t *)time) ||
	       (binary->build_id && g_str_has_prefix(key, "file "));
}

void binaries_sweep(struct binaries *binaries, uint64_t time,
		    void (*forget)(void *context, const struct binary *binary), void *context)
{
	g_hash_table_foreach_remove(binaries->by_key, should_drop_key, &time);
	for (guint i = binaries->all->len; i-- > 0;) {
		if (is_unused(binaries->all->pdata[i], time)) {
			forget(context, binaries->all->pdata[i]);
			g_ptr_array_remove_index_fast(binaries->all, i);
		}
	}
}

void binaries_report(const struct binaries *binaries)
{
	const GPtrArray *all = binaries->all;
	unsigned count = 0;

	for (guint i = 0; i < all->len; i++) {
		const struct binary *binary = all->pdata[i];

		if (!binary->is_sampled ||
		    !(binary->problem || binary->why_copy || binary->was_lost ||
		      binary->is_unchecked) ||
		    ++count > MOST_WARNINGS)
			continue;
		if (binary->is_unchecked)
			say("the file for %s was found by its name alone, since the recording has "
			    "no build id for it",
			    binary->path);
		else if (binary->was_lost)
			say("%s was removed or replaced before all of it was read. At most %zu "
			    "files "
			    "are held open against that",
			    binary->path, binaries->most_open);
		else if (binary->problem)
			say("%s was not used: %s%s", binary->path, binary->problem,
			    binaries->recorded_at && !binaries->folders && binary->path[0] == '/'
				    ? ". If it is elsewhere, give --binaries"
				    : "");
		else
			say("%s was not used: %s. perf's copy in ~/.debug was", binary->path,
			    binary->why_copy);
	}
	if (count > MOST_WARNINGS)
		say("%u more files could not be used", count - MOST_WARNINGS);
}
