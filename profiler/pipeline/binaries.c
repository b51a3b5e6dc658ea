#include "profiler/pipeline/binaries.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "profiler/clock.h"
#include "profiler/error.h"
#include "profiler/names/debug_file.h"
#include "profiler/pipeline/odd_files.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"
#include "report/model/pair_table.h"

#define DELETED " (deleted)"
/* A 32-bit process has another vDSO than ours. */
#define LOWEST_64_BIT_ADDRESS (UINT64_C(1) << 32)

static void binary_free(gpointer pointer)
{
	struct binary *binary = pointer;

	unspool_image_unref(binary->image);
	root_close(binary->root);
	g_hash_table_unref(binary->locations);
	g_free(binary->path);
	g_free(binary->build_id);
	g_free(binary);
}

struct binaries *binaries_new(bool is_live, char **debug_directories)
{
	struct binaries *binaries = g_new0(struct binaries, 1);

	binaries->is_live = is_live;
	binaries->debug_directories = debug_directories;
	binaries->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	binaries->all = g_ptr_array_new_with_free_func(binary_free);
	return binaries;
}

void binaries_free(struct binaries *binaries)
{
	g_hash_table_unref(binaries->by_key);
	g_ptr_array_unref(binaries->all);
	g_free(binaries);
}

char *hexadecimal(const uint8_t *bytes, size_t size)
{
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < size; i++)
		g_string_append_printf(text, "%02x", bytes[i]);
	return g_string_free(text, size == 0);
}

static struct binary *binary_new(const struct binaries *binaries, const char *path)
{
	struct binary *binary = g_new0(struct binary, 1);

	binary->path = g_strdup(path);
	if (g_str_has_suffix(path, DELETED))
		binary->path[strlen(path) - strlen(DELETED)] = '\0';
	binary->owner = binaries;
	binary->root = OUR_ROOT;
	binary->profile_id = NOT_IN_PROFILE;
	binary->locations = pair_table_new();
	return binary;
}

/* Adds the binary under `key`, unless there is one already: then it frees this one. */
static struct binary *keep(struct binaries *binaries, const char *key, struct binary *binary)
{
	struct binary *earlier = g_hash_table_lookup(binaries->by_key, key);

	if (earlier) {
		binary_free(binary);
		return earlier;
	}
	g_hash_table_insert(binaries->by_key, g_strdup(key), binary);
	g_ptr_array_add(binaries->all, binary);
	return binary;
}

struct binary *binaries_placeholder(struct binaries *binaries, const char *path)
{
	g_autofree char *key = g_strconcat("name ", path, NULL);

	return keep(binaries, key, binary_new(binaries, path));
}

static int open_debug_file(void *context, struct unspool_image *image)
{
	const struct binary *binary = context;

	return debug_file_open(image, binary->root, binary->path, binary->owner->debug_directories);
}

static void take_image(struct binary *binary, enum unspool_error error)
{
	const uint8_t *id;
	size_t id_size;

	/* Some runtimes map one file twice: to write code, and to run it. */
	binary->is_generated = error == UNSPOOL_ERROR_NOT_ELF;
	if (error) {
		binary->problem = binary->is_generated ? NULL : unspool_error_text(error);
		return;
	}
	id_size = unspool_image_build_id(binary->image, &id);
	binary->build_id = hexadecimal(id, id_size);
}

static void open_image(struct binary *binary, int fd)
{
	struct unspool_image_options options = { sizeof(options), open_debug_file, binary };

	take_image(binary, unspool_image_open_fd(fd, &options, &binary->image));
}

/* perf pads short build ids with zeros, and cuts long ones. */
static bool has_build_id(const struct binary *binary, const struct file_identity *identity)
{
	uint8_t padded[MAX_BUILD_ID_SIZE] = { 0 };
	const uint8_t *id;
	size_t size = unspool_image_build_id(binary->image, &id);

	memcpy(padded, id, MIN(size, sizeof(padded)));
	return size && memcmp(padded, identity->build_id, identity->build_id_size) == 0;
}

static bool has_inode(int fd, const struct stat *status, const struct file_identity *identity)
{
	struct statfs filesystem;

	if (status->st_ino != identity->inode)
		return false;
	/* These show one device to stat, and another in a process's mappings. */
	return status->st_dev == identity->device ||
	       (fstatfs(fd, &filesystem) == 0 && (filesystem.f_type == OVERLAYFS_SUPER_MAGIC ||
						  filesystem.f_type == BTRFS_SUPER_MAGIC));
}

/* Without a build id to go by. */
static bool may_be_mapped_file(const struct binaries *binaries, int fd, const struct stat *status,
			       const struct file_identity *identity)
{
	return (!identity->inode || has_inode(fd, status, identity)) &&
	       (!binaries->recorded_at || status->st_mtime <= binaries->recorded_at);
}

/* Takes `fd`, which may be -1. */
static struct binary *try_file(struct binaries *binaries, struct event *event, int fd,
			       const char **problem)
{
	const struct file_identity *identity = &event->mapping.identity;
	g_autofree char *file_key = NULL;
	struct binary *binary;
	struct stat status;
	uint64_t member;

	if (fd < 0)
		return NULL;
	if (fstat(fd, &status) != 0 ||
	    (!identity->build_id_size && !may_be_mapped_file(binaries, fd, &status, identity))) {
		*problem = "another file has taken its place";
		close(fd);
		return NULL;
	}
	member = find_in_archive(fd, event->mapping.offset);
	event->mapping.offset -= member;
	file_key = g_strdup_printf("file %ju %ju %ju %jd.%ld", (uintmax_t)member,
				   (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
				   (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
	binary = g_hash_table_lookup(binaries->by_key, file_key);
	if (binary) {
		close(fd);
	} else {
		binary = binary_new(binaries, event_text(event));
		if (binaries->is_live)
			binary->root = root_open(event->tid);
		open_image(binary, member ? copy_from_archive(fd, member) : fd);
		if (member)
			close(fd);
		binary = keep(binaries, binary->build_id ? binary->build_id : file_key, binary);
		g_hash_table_insert(binaries->by_key, g_strdup(file_key), binary);
	}
	if (identity->build_id_size &&
	    (binary->image ? !has_build_id(binary, identity) : binary->is_generated)) {
		*problem = "its build id no longer matches the recording";
		return NULL;
	}
	return binary;
}

static size_t read_target(void *event, uint64_t address, void *buffer, size_t size)
{
	return process_read((int)((struct event *)event)->tid, address, buffer, size);
}

/* What was loaded has the unwind tables and the exported names. */
static struct binary *copy_from_memory(struct binaries *binaries, struct event *event)
{
	const struct file_identity *identity = &event->mapping.identity;
	g_autofree char *key = g_strdup_printf("loaded %ju %ju %s", (uintmax_t)identity->device,
					       (uintmax_t)identity->inode, event_text(event));
	struct binary *binary =
		identity->build_id_size ? NULL : g_hash_table_lookup(binaries->by_key, key);
	uint64_t address = binary ? 0 : find_load_address((int)event->tid, event->mapping.start);
	struct unspool_image_options options = { sizeof(options), open_debug_file };

	if (!address)
		return binary;
	options.context = binary = binary_new(binaries, event_text(event));
	take_image(binary, unspool_image_open_loaded(address, read_target, event, &options,
						     &binary->image));
	if (!binary->image || (identity->build_id_size && !has_build_id(binary, identity))) {
		binary_free(binary);
		return NULL;
	}
	unspool_image_detach(binary->image);
	return keep(binaries, identity->build_id_size ? binary->build_id : key, binary);
}

/* Tries the places where the mapped file may be found, the surest first. */
static struct binary *find_live(struct binaries *binaries, struct event *event,
				const char **problem)
{
	g_autofree char *mapped =
		g_strdup_printf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, event->tid,
				event->mapping.start, event->mapping.end);
	g_autofree char *program = g_strdup_printf("/proc/%u/exe", event->tid);
	struct binary *binary = try_file(binaries, event, open_regular_file(mapped), problem);
	const char *ignored;

	if (!binary) {
		int root = root_open(event->tid);

		binary = try_file(binaries, event, open_in_root(root, event_text(event)), problem);
		root_close(root);
	}
	binary = binary ?: try_file(binaries, event, open_regular_file(program), &ignored);
	binary = binary ?: try_file(binaries, event, open_by_descriptor(event), &ignored);
	return binary ?: copy_from_memory(binaries, event);
}

static struct binary *find_recorded(struct binaries *binaries, struct event *event,
				    const char *build_id, const char **problem)
{
	const char *path = event_text(event), *ignored;
	struct binary *binary =
		path[0] == '/' ? try_file(binaries, event, open_regular_file(path), problem) : NULL;
	g_autofree char *copy = NULL;

	if (binary || !build_id)
		return binary;
	/* perf record keeps a copy of each binary that it sampled. */
	copy = g_strdup_printf("%s/.debug/.build-id/%.2s/%s/%s", g_get_home_dir(), build_id,
			       build_id + 2, path[0] == '[' ? "vdso" : "elf");
	binary = try_file(binaries, event, open_regular_file(copy), &ignored);
	if (binary)
		binary->stand_in = *problem;
	return binary;
}

static int copy_own_vdso(void)
{
	const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	return file_from_bytes(
		vdso, vdso ? vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize : 0);
}

static struct binary *open_vdso(struct binaries *binaries, const struct file_identity *identity)
{
	struct binary *binary = g_hash_table_lookup(binaries->by_key, "vdso");

	if (!binary) {
		binary = keep(binaries, "vdso", binary_new(binaries, "[vdso]"));
		open_image(binary, copy_own_vdso());
	}
	return !identity->build_id_size || (binary->image && has_build_id(binary, identity))
		       ? binary
		       : NULL;
}

static bool is_anonymous(const char *path)
{
	return path[0] != '/' || g_str_has_prefix(path, "//anon") ||
	       g_str_has_prefix(path, "/dev/zero") || g_str_has_prefix(path, "/anon_hugepage") ||
	       g_str_has_prefix(path, "/SYSV");
}

static struct binary *find(struct binaries *binaries, struct event *event)
{
	const struct file_identity *identity = &event->mapping.identity;
	g_autofree char *build_id = hexadecimal(identity->build_id, identity->build_id_size);
	const char *path = event_text(event), *problem = "it is gone, or this user cannot read it";
	struct binary *binary = build_id ? g_hash_table_lookup(binaries->by_key, build_id) : NULL;

	if (!binary && strcmp(path, "[vdso]") == 0 &&
	    event->mapping.start >= LOWEST_64_BIT_ADDRESS) {
		binary = open_vdso(binaries, identity);
		problem = "it is another kernel's";
	} else if (!binary && strcmp(path, "[vdso]") == 0) {
		binary = binaries->is_live ? copy_from_memory(binaries, event) : NULL;
		problem = "it is a 32-bit process's";
	} else if (!binary && is_anonymous(path)) {
		binary = binaries_placeholder(binaries, path[0] == '[' ? path : "[anonymous]");
		binary->is_generated = true;
	}
	if (binary)
		return binary;

	binary = binaries->is_live ? find_live(binaries, event, &problem)
				   : find_recorded(binaries, event, build_id, &problem);
	if (!binary) {
		binary = binaries_placeholder(binaries, path);
		binary->is_generated = g_str_has_prefix(path, "/memfd:");
		binary->problem = binary->is_generated ? NULL : problem;
	}
	return binary;
}

void binaries_report(const struct binaries *binaries)
{
	const GPtrArray *all = binaries->all;

	for (guint i = 0; i < all->len; i++) {
		const struct binary *binary = all->pdata[i];

		if (binary->problem && binary->profile_id != NOT_IN_PROFILE)
			say("%s was not used: %s", binary->path, binary->problem);
		if (binary->stand_in && binary->profile_id != NOT_IN_PROFILE)
			say("%s was not used: %s. perf's copy in ~/.debug was", binary->path,
			    binary->stand_in);
	}
}

struct binary *binaries_from_memory(struct binaries *binaries, const char *path, uint64_t address,
				    unspool_read_function *read, void *context)
{
	g_autofree char *key = g_strdup_printf("memory %" PRIx64, address);
	struct binary *binary = binary_new(binaries, path);
	struct unspool_image_options options = { sizeof(options), open_debug_file, binary };

	take_image(binary,
		   unspool_image_open_loaded(address, read, context, &options, &binary->image));
	binary = keep(binaries, key, binary);
	return binary->image ? binary : NULL;
}

struct binary *binaries_open(struct binaries *binaries, struct event *event)
{
	struct binary *binary = find(binaries, event);

	binary->used_at = monotonic_ns();
	return binary;
}

static bool is_unused(const struct binary *binary, uint64_t time)
{
	return binary->used_at && binary->used_at < time;
}

/* A key for a file is only a short cut, and every new copy of a library brings one. */
static gboolean is_spent_key(gpointer key, gpointer value, gpointer time)
{
	const struct binary *binary = value;

	return is_unused(binary, *(uint64_t *)time) ||
	       (binary->build_id && g_str_has_prefix(key, "file "));
}

void binaries_sweep(struct binaries *binaries, uint64_t time,
		    void (*forget)(void *context, const struct binary *binary), void *context)
{
	g_hash_table_foreach_remove(binaries->by_key, is_spent_key, &time);
	for (guint i = binaries->all->len; i-- > 0;) {
		if (is_unused(binaries->all->pdata[i], time)) {
			forget(context, binaries->all->pdata[i]);
			g_ptr_array_remove_index_fast(binaries->all, i);
		}
	}
}

void binaries_forget_locations(struct binaries *binaries)
{
	for (guint i = 0; i < binaries->all->len; i++) {
		struct binary *binary = binaries->all->pdata[i];

		binary->profile_id = NOT_IN_PROFILE;
		g_hash_table_remove_all(binary->locations);
	}
}
