#include "profiler/binaries/debug_file.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <glib.h>
#include <lzma.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "profiler/base/hexadecimal.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"
#define MAX_MINI_DEBUG_INFO_SIZE ((size_t)256 << 20)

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
	Elf *elf = fd >= 0 && elf_version(EV_CURRENT) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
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

const char *section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header_ret)
{
	const char *name = NULL;
	size_t names;

	if (gelf_getshdr(section, header_ret) && header_ret->sh_type != SHT_NOBITS &&
	    elf_getshdrstrndx(elf, &names) == 0)
		name = elf_strptr(elf, names, header_ret->sh_name);
	return name ? name : "";
}

Elf_Scn *find_section(Elf *elf, const char *name)
{
	Elf_Scn *section = elf_nextscn(elf, NULL);
	GElf_Shdr header;

	while (section && strcmp(section_name(elf, section, &header), name) != 0)
		section = elf_nextscn(elf, section);
	return section;
}

struct search {
	int root;
	char **directories;
	/* The file must have this build id, or if `id_size` is 0, this .gnu_debuglink CRC. */
	const uint8_t *id;
	size_t id_size;
	uint32_t checksum;
	int fd;
};

static void try_path(struct search *search, int root, const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	if (search->fd >= 0)
		return;
	search->fd = open_in_root(root, path);
	search->fd = search->id_size ? keep_if_build_id(search->fd, search->id, search->id_size)
				     : keep_if_checksum(search->fd, search->checksum);
}

static void try_directories(struct search *search, const char *name)
{
	for (char **directory = search->directories; directory && *directory; directory++)
		try_path(search, OUR_ROOT, *directory, name);
	try_path(search, search->root, SYSTEM_DIRECTORY, name);
	if (search->root != OUR_ROOT)
		try_path(search, OUR_ROOT, SYSTEM_DIRECTORY, name);
}

int debug_file_open_by_id(const uint8_t *id, size_t size, int root, char **directories)
{
	struct search search = { root, directories, id, size, .fd = -1 };
	g_autofree char *digits = hexadecimal(id, size), *name = NULL;

	if (!digits)
		return -1;
	name = g_strdup_printf(".build-id/%.2s/%s.debug", digits, digits + 2);
	try_directories(&search, name);
	return search.fd;
}

/*
 * Tries the places where GDB looks for a debug link, and each debug directory itself. With a build
 * id to check, NAME.debug and NAME are tried there too.
 */
static void try_names(struct search *search, const char *path, const char *link)
{
	g_autofree char *binary_dir = g_path_get_dirname(path), *base = g_path_get_basename(path);
	g_autofree char *with_suffix = g_strconcat(base, ".debug", NULL);

	if (link && !strchr(link, '/')) {
		g_autofree char *in_dot_debug = g_build_filename(".debug", link, NULL);
		g_autofree char *full_link = g_build_filename(binary_dir, link, NULL);

		if (strcmp(link, base) != 0)
			try_path(search, search->root, binary_dir, link);
		try_path(search, search->root, binary_dir, in_dot_debug);
		try_directories(search, link);
		try_directories(search, full_link);
	}
	if (search->id_size) {
		try_directories(search, with_suffix);
		try_directories(search, base);
	}
}

static int unpack_xz(const Elf_Data *packed)
{
	lzma_stream stream = { .next_in = packed->d_buf, .avail_in = packed->d_size };
	lzma_ret result = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_INFO_SIZE, 0);
	int fd = memfd_create("symbols", MFD_CLOEXEC);
	uint8_t block[65536];

	while (result == LZMA_OK && stream.total_out < MAX_MINI_DEBUG_INFO_SIZE) {
		stream.next_out = block;
		stream.avail_out = sizeof(block);
		result = lzma_code(&stream, LZMA_FINISH);
		if (write(fd, block, sizeof(block) - stream.avail_out) < 0)
			result = LZMA_PROG_ERROR;
	}
	lzma_end(&stream);
	return keep_if(fd, result == LZMA_STREAM_END);
}

int open_mini_debug_info(int binary)
{
	Elf *elf = elf_begin(binary, ELF_C_READ, NULL);
	const Elf_Data *packed = elf_rawdata(find_section(elf, ".gnu_debugdata"), NULL);
	int fd = packed ? unpack_xz(packed) : -1;

	elf_end(elf);
	return fd;
}

int debug_file_open(struct unspool_image *image, int root, const char *path, char **directories)
{
	struct search search = { .root = root, .directories = directories };
	const char *link = unspool_image_debug_link(image, &search.checksum);

	search.id_size = unspool_image_build_id(image, &search.id);
	search.fd = debug_file_open_by_id(search.id, search.id_size, root, directories);
	try_names(&search, path, link);
	return search.fd;
}

int debug_file_open_recorded(const struct profile_binary *binary, char **directories)
{
	uint8_t id[LONGEST_BUILD_ID];
	struct search search = { OUR_ROOT, directories, id,
				 from_hexadecimal(binary->build_id, id, sizeof(id)),
				 binary->debug_link_crc };

	search.fd = debug_file_open_by_id(id, search.id_size, OUR_ROOT, directories);
	try_names(&search, binary->path, binary->debug_link[0] ? binary->debug_link : NULL);
	return search.fd;
}

/* libdebuginfod pulls in dozens of libraries, so it is loaded on demand, as libdw does. */
static int download(const char *function, const uint8_t *id, size_t size)
{
	const char *servers = g_getenv("DEBUGINFOD_URLS");
	void *library =
		size && servers && servers[0] ? dlopen("libdebuginfod.so.1", RTLD_NOW) : NULL;
	void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
	void *client = begin ? begin() : NULL;
	int (*find)(void *client, const unsigned char *id, int size, char **path);
	void (*end)(void *client);
	int fd;

	if (!client)
		return -1;
	find = dlsym(library, function);
	end = dlsym(library, "debuginfod_end");
	fd = find(client, id, (int)size, NULL);
	end(client);
	return keep_if_build_id(fd, id, size);
}

int debug_file_download(const uint8_t *id, size_t size)
{
	return download("debuginfod_find_debuginfo", id, size);
}

int binary_download(const uint8_t *id, size_t size)
{
	return download("debuginfod_find_executable", id, size);
}
