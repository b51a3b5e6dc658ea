#include "profiler/names/debug_file.h"

#include <elfutils/libdwelf.h>
#include <unistd.h>
#include <zlib.h>

#include "profiler/pipeline/binaries.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"

static int keep_if(int fd, bool matches)
{
	if (matches)
		return fd;
	if (fd >= 0)
		close(fd);
	return -1;
}

int keep_if_build_id(int fd, const uint8_t *id, size_t size)
{
	Elf *elf = fd >= 0 ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	const void *found;
	bool matches = elf && dwelf_elf_gnu_build_id(elf, &found) == (ssize_t)size &&
		       memcmp(found, id, size) == 0;

	elf_end(elf);
	return keep_if(fd, matches);
}

static int keep_if_checksum(int fd, uint32_t wanted)
{
	uLong checksum = 0;
	uint8_t block[65536];

	for (ssize_t size; fd >= 0 && (size = read(fd, block, sizeof(block))) > 0;)
		checksum = crc32(checksum, block, (uInt)size);
	return keep_if(fd, checksum == wanted);
}

/* The given directories, then the system's. */
static GPtrArray *list_roots(char **directories)
{
	GPtrArray *roots = g_ptr_array_new();

	for (; directories && *directories; directories++)
		g_ptr_array_add(roots, *directories);
	g_ptr_array_add(roots, SYSTEM_DIRECTORY);
	return roots;
}

int debug_file_open_by_id(const uint8_t *id, size_t size, char **directories)
{
	g_autoptr(GPtrArray) roots = list_roots(directories);
	g_autofree char *digits = hexadecimal(id, size);
	int fd = -1;

	for (guint i = 0; digits && fd < 0 && i < roots->len; i++) {
		g_autofree char *path = g_strdup_printf(
			"%s/.build-id/%.2s/%s.debug", (char *)roots->pdata[i], digits, digits + 2);

		fd = keep_if_build_id(open_regular_file(path), id, size);
	}
	return fd;
}

static GPtrArray *list_named_candidates(const char *path, const char *link, char **directories)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) roots = list_roots(directories);
	g_autofree char *home = g_path_get_dirname(path), *base = g_path_get_basename(path);

	if (link) {
		g_ptr_array_add(paths, g_build_filename(home, link, NULL));
		g_ptr_array_add(paths, g_build_filename(home, ".debug", link, NULL));
	}
	for (guint i = 0; i < roots->len; i++) {
		const char *root = roots->pdata[i];

		if (link) {
			g_ptr_array_add(paths, g_build_filename(root, link, NULL));
			g_ptr_array_add(paths, g_build_filename(root, home, link, NULL));
		}
		g_ptr_array_add(paths, g_strconcat(root, "/", base, ".debug", NULL));
		g_ptr_array_add(paths, g_build_filename(root, base, NULL));
	}
	return paths;
}

int debug_file_open(struct unspool_image *image, const char *path, char **directories)
{
	const uint8_t *id;
	size_t id_size = unspool_image_build_id(image, &id);
	uint32_t checksum;
	const char *link = unspool_image_debug_link(image, &checksum);
	int fd = debug_file_open_by_id(id, id_size, directories);
	g_autoptr(GPtrArray) candidates = NULL;

	if (link && (strchr(link, '/') || g_str_has_suffix(path, link)))
		link = NULL;
	if (fd >= 0 || (!id_size && !link))
		return fd;
	candidates = list_named_candidates(path, link, directories);
	for (guint i = 0; fd < 0 && i < candidates->len; i++) {
		fd = open_regular_file(candidates->pdata[i]);
		fd = id_size ? keep_if_build_id(fd, id, id_size) : keep_if_checksum(fd, checksum);
	}
	return fd;
}
