#include "profiler/names/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "config.h"
#include "profiler/base/error.h"
#include "profiler/binaries/debug_file.h"
#include "report/model/varint.h"

#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>
#endif

/* ELFCOMPRESS_ZSTD, which is newer than some headers. */
#define COMPRESSED_BY_ZSTD 2
#define LARGEST_SECTION (UINT64_C(4) << 30)

struct dwarf_file {
	int fd;
	Elf *elf;
	Dwarf *dwarf;
};

struct debug_info {
	const struct binary *binary;
	bool with_lines;
	struct dwarf_file main;
	/* The supplementary file (.gnu_debugaltlink), where dwz puts a package's common DWARF. */
	struct dwarf_file alt;
	/* The .dwp file, which holds all the split units. It is looked for when one is needed. */
	struct dwarf_file dwp;
	struct dwarf_package *package;
	bool has_tried_package;
	/* Owns the sections that we decompressed. */
	GPtrArray *decompressed;
	/* Where the main file is, as relative paths in it start there. */
	char *directory;
	char *main_path;
};

static bool is_needed(const struct debug_info *info, const char *section)
{
	static const char *const in_package[] = {
		"info.dwo",	"abbrev.dwo", "str.dwo", "str_offsets.dwo",
		"rnglists.dwo", "cu_index",   NULL
	};
	static const char *const needed[] = { "info",	  "abbrev", "str",    "str_offsets",
					      "line_str", "addr",   "ranges", "rnglists",
					      "sup",	  NULL };
	const char *kind = strchr(section, '_') + 1;

	return g_strv_contains(needed, kind) || g_strv_contains(in_package, kind) ||
	       (info->with_lines && strcmp(kind, "line") == 0);
}

static bool decompress_zstd(void *to, size_t size, const void *from, size_t compressed_size)
{
	return ZSTD_decompress(to, size, from, compressed_size) == size;
}

#ifdef HAVE_LIBDEFLATE
static bool decompress_zlib(void *to, size_t size, const void *from, size_t compressed_size)
{
	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
	bool is_whole =
		decompressor && libdeflate_zlib_decompress(decompressor, from, compressed_size, to,
							   size, NULL) == LIBDEFLATE_SUCCESS;

	libdeflate_free_decompressor(decompressor);
	return is_whole;
}
#endif

/* By ch_type. Other kinds of compression are left to libdw. */
static bool (*const decompressors[])(void *to, size_t size, const void *from,
				     size_t compressed_size) = {
#ifdef HAVE_LIBDEFLATE
	/* libdw takes three times as long. */
	[ELFCOMPRESS_ZLIB] = decompress_zlib,
#endif
	/* libdw before 0.189 ignores a section that zstd compressed. */
	[COMPRESSED_BY_ZSTD] = decompress_zstd,
};

/* Decompresses a section in libelf's copy of the file, so that libdw finds it uncompressed. */
static void decompress_section(struct debug_info *info, Elf *elf, Elf_Scn *section,
			       GElf_Shdr *header)
{
	size_t chdr_size = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
	GElf_Chdr chdr;
	Elf_Data *data;
	void *bytes;

	if (!(header->sh_flags & SHF_COMPRESSED) || !gelf_getchdr(section, &chdr) ||
	    chdr.ch_type >= G_N_ELEMENTS(decompressors) || !decompressors[chdr.ch_type] ||
	    chdr.ch_size > LARGEST_SECTION || !(data = elf_getdata(section, NULL)) ||
	    !(bytes = g_try_malloc(chdr.ch_size)))
		return;
	g_ptr_array_add(info->decompressed, bytes);
	if (!decompressors[chdr.ch_type](bytes, chdr.ch_size, (char *)data->d_buf + chdr_size,
					 data->d_size - chdr_size))
		return;
	/* libdw 0.188 asks for the converted data, and 0.192 for the raw. */
	for (int is_raw = 0; is_raw < 2 && data; is_raw++, data = elf_rawdata(section, NULL)) {
		data->d_buf = bytes;
		data->d_size = chdr.ch_size;
		data->d_type = ELF_T_BYTE;
	}
	header->sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
}

static void close_file(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
	*file = (struct dwarf_file){ .fd = -1 };
}

/* Takes `fd`, which may be -1. The file is read, not mapped, so truncation cannot raise SIGBUS. */
static void open_elf(struct debug_info *info, struct dwarf_file *file, int fd)
{
	*file = (struct dwarf_file){ fd, fd >= 0 ? elf_begin(fd, ELF_C_READ, NULL) : NULL, NULL };
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;
		const char *name = section_name(file->elf, section, &header);

		if (!g_str_has_prefix(name, ".debug_") && !g_str_has_prefix(name, ".zdebug_"))
			continue;
		/* libdw would load every debug section. SHT_NOBITS hides the unneeded ones. */
		if (is_needed(info, name))
			decompress_section(info, file->elf, section, &header);
		else
			header.sh_type = SHT_NOBITS;
		gelf_update_shdr(section, &header);
	}
}

/* The same, and starts libdw on it. */
static bool open_file(struct debug_info *info, struct dwarf_file *file, int fd)
{
	open_elf(info, file, fd);
	if (file == &info->alt || find_section(file->elf, ".debug_info") ||
	    find_section(file->elf, ".zdebug_info"))
		file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	if (!file->dwarf)
		close_file(file);
	return file->dwarf;
}

static char *path_of(int fd)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *path = g_file_read_link(link, NULL);

	return g_strdup(path && path[0] == '/' ? path : "/");
}

/* What a .debug_sup section says: DWARF 5's form of .gnu_debugaltlink. */
struct supplement {
	const char *name;
	const uint8_t *id;
	size_t id_size;
};

static bool read_debug_sup(Elf *elf, struct supplement *ret)
{
	/* A version and a flag come before the name. */
	const size_t skipped = 3;
	const Elf_Data *data = elf_getdata(find_section(elf, ".debug_sup"), NULL);
	const uint8_t *bytes = data ? data->d_buf : NULL, *name_end;
	struct number_reader id;

	if (!bytes || data->d_size <= skipped ||
	    !(name_end = memchr(bytes + skipped, 0, data->d_size - skipped)))
		return false;
	id = take_run(&(struct number_reader){ name_end + 1, bytes + data->d_size });
	*ret = (struct supplement){ (const char *)bytes + skipped, id.at,
				    (size_t)(id.end - id.at) };
	return !id.overrun;
}

/* Takes `fd`, which may be -1. Left to find the file itself, libdw would not check its id. */
static bool try_alt_file(struct debug_info *info, int fd, const struct supplement *wanted)
{
	struct supplement found = { 0 };
	ssize_t size;

	if (!open_file(info, &info->alt, fd))
		return false;
	if (!read_debug_sup(info->alt.elf, &found) &&
	    (size = dwelf_elf_gnu_build_id(info->alt.elf, (const void **)&found.id)) > 0)
		found.id_size = (size_t)size;
	if (found.id && found.id_size == wanted->id_size &&
	    memcmp(found.id, wanted->id, found.id_size) == 0)
		return true;
	close_file(&info->alt);
	return false;
}

/* An unpacked debug package has the file under its own root, by some tail of the installed path. */
static bool try_alt_in_directories(struct debug_info *info, const struct supplement *wanted)
{
	for (char **directory = info->binary->debug_directories; directory && *directory;
	     directory++) {
		for (const char *tail = wanted->name; tail; tail = strchr(tail + 1, '/')) {
			g_autofree char *path = g_build_filename(*directory, tail, NULL);

			if (try_alt_file(info, open_regular_file(path), wanted))
				return true;
		}
	}
	return false;
}

/* Returns false, and says so, if the DWARF refers to a supplementary file that cannot be found. */
static bool open_alt_file(struct debug_info *info)
{
	const struct binary *binary = info->binary;
	g_autofree char *path = NULL;
	struct supplement wanted;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->main.dwarf, &wanted.name,
						    (const void **)&wanted.id);

	info->main_path = path_of(info->main.fd);
	info->directory = g_path_get_dirname(info->main_path);
	wanted.id_size = (size_t)size;
	if (size < 0 || (!size && !read_debug_sup(info->main.elf, &wanted)) || !wanted.name[0])
		return size == 0;
	path = g_canonicalize_filename(wanted.name, info->directory);
	if (!try_alt_file(info, open_in_root(binary->root, path), &wanted) &&
	    !try_alt_file(info,
			  debug_file_open_by_id(wanted.id, wanted.id_size, binary->root,
						binary->debug_directories),
			  &wanted) &&
	    !try_alt_in_directories(info, &wanted) &&
	    !try_alt_file(info, debug_file_download(wanted.id, wanted.id_size), &wanted)) {
		say("%s has no inlined frames or lines: part of its debug information is in %s, "
		    "which is missing or from another build. Put it in a --debug-dir",
		    binary->path, wanted.name);
		return false;
	}
	dwarf_setalt(info->main.dwarf, info->alt.dwarf);
	return true;
}

static int download(const struct binary *binary)
{
	const uint8_t *id;
	size_t size = unspool_image_build_id(binary->image, &id);
	int fd = debug_file_download(id, size);

	if (fd >= 0)
		unspool_image_add_symbols(binary->image, dup(fd));
	return fd;
}

/* libdw has read every section that it needs. */
static void release_descriptor(struct dwarf_file *file)
{
	if (file->fd < 0)
		return;
	elf_cntl(file->elf, ELF_C_FDDONE);
	close(file->fd);
	file->fd = -1;
}

struct debug_info *debug_info_open(const struct binary *binary, bool with_lines)
{
	struct debug_info *info = g_new(struct debug_info, 1);
	const uint8_t *id;
	size_t id_size = unspool_image_build_id(binary->image, &id);
	int own = binary_reopen(binary);

	*info = (struct debug_info){
		binary,	      with_lines,   { .fd = -1 },
		{ .fd = -1 }, { .fd = -1 }, .decompressed = g_ptr_array_new_with_free_func(g_free)
	};
	/* The binary may have been rewritten in place since it was opened. */
	if ((open_file(info, &info->main, id_size ? keep_if_build_id(own, id, id_size) : own) ||
	     open_file(info, &info->main, binary_open_debug_file(binary, binary->image)) ||
	     open_file(info, &info->main, download(binary))) &&
	    open_alt_file(info)) {
		release_descriptor(&info->main);
		release_descriptor(&info->alt);
		return info;
	}
	debug_info_free(info);
	return NULL;
}

void debug_info_free(struct debug_info *info)
{
	close_file(&info->main);
	close_file(&info->alt);
	g_clear_pointer(&info->package, dwarf_package_free);
	close_file(&info->dwp);
	g_free(info->main_path);
	g_ptr_array_unref(info->decompressed);
	g_free(info->directory);
	g_free(info);
}

Dwarf *debug_info_dwarf(const struct debug_info *info)
{
	return info->main.dwarf;
}

bool debug_info_follow(const struct debug_info *info, Dwarf_Die *die, unsigned name, Dwarf_Die *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (!dwarf_attr(die, name, &attribute))
		return false;
	if (attribute.form != DW_FORM_ref_sup4 && attribute.form != DW_FORM_ref_sup8)
		return dwarf_formref_die(&attribute, ret);
	/* libdw 0.188 does not follow these, but reads the offset if it is called a constant. */
	attribute.form = attribute.form == DW_FORM_ref_sup4 ? DW_FORM_data4 : DW_FORM_data8;
	return dwarf_formudata(&attribute, &offset) == 0 &&
	       dwarf_offdie(info->alt.dwarf, offset, ret);
}

struct line_table *debug_info_lines(const struct debug_info *info, Dwarf_Die *unit)
{
	Elf *elf = info->main.elf;
	const Elf_Data *data = elf_getdata(
		find_section(elf, ".debug_line") ?: find_section(elf, ".zdebug_line"), NULL);
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (!data || !data->d_buf ||
	    dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0 ||
	    offset >= data->d_size)
		return line_table_read((const uint8_t *)"", 0, false);
	return line_table_read((const uint8_t *)data->d_buf + offset, data->d_size - offset,
			       elf_getident(elf, NULL)[EI_DATA] == ELFDATA2MSB);
}

static bool is_special_file(const char *beside, const char *directory, const char *name)
{
	g_autofree char *joined =
		g_build_filename(name[0] == '/' || !directory ? "" : directory, name, NULL);
	g_autofree char *path = g_canonicalize_filename(joined, beside);
	struct stat status;

	return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

/* Takes `fd`, which may be -1. A package has no build id, so it must have the wanted unit. */
static bool try_package(struct debug_info *info, int fd, Dwarf_Die *skeleton, Dwarf_Die *ret)
{
	if (fd < 0)
		return false;
	open_elf(info, &info->dwp, fd);
	info->package = dwarf_package_open(info->dwp.elf, info->main.elf);
	if (info->package && dwarf_package_unit(info->package, skeleton, ret)) {
		release_descriptor(&info->dwp);
		return true;
	}
	if (info->package) {
		g_autofree char *path = path_of(fd);

		say("%s was not used for %s: it is from another build", path, info->binary->path);
	}
	g_clear_pointer(&info->package, dwarf_package_free);
	close_file(&info->dwp);
	return false;
}

static bool unit_in_package(struct debug_info *info, Dwarf_Die *skeleton, Dwarf_Die *ret)
{
	const struct binary *binary = info->binary;
	g_autofree char *beside_binary = NULL;
	g_autoptr(GPtrArray) others = NULL;

	if (info->has_tried_package)
		return info->package && dwarf_package_unit(info->package, skeleton, ret);
	info->has_tried_package = true;
	beside_binary = g_strconcat(binary->path, ".dwp", NULL);
	if (try_package(info, open_in_root(binary->root, beside_binary), skeleton, ret))
		return true;
	others = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(others, g_strconcat(info->main_path, ".dwp", NULL));
	g_ptr_array_add(others,
			g_build_filename(info->directory, file_name_of(beside_binary), NULL));
	for (char **directory = binary->debug_directories; directory && *directory; directory++) {
		g_autofree char *path =
			g_build_filename(*directory, file_name_of(beside_binary), NULL);

		g_ptr_array_add(others, g_canonicalize_filename(path, NULL));
	}
	for (guint i = 0, first; i < others->len; i++) {
		g_ptr_array_find_with_equal_func(others, others->pdata[i], g_str_equal, &first);
		if (first == i && strcmp(others->pdata[i], beside_binary) != 0 &&
		    try_package(info, open_regular_file(others->pdata[i]), skeleton, ret))
			return true;
	}
	return false;
}

const char *debug_info_text(const struct debug_info *info, Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	if (!dwarf_attr(die, name, &attribute))
		return NULL;
	return dwarf_package_has(info->package, die) ? dwarf_package_text(info->package, &attribute)
						     : dwarf_formstring(&attribute);
}

void debug_info_ranges(const struct debug_info *info, Dwarf_Die *die, GArray *ranges)
{
	struct code_range range;
	Dwarf_Addr base;

	g_array_set_size(ranges, 0);
	if (dwarf_package_has(info->package, die)) {
		dwarf_package_ranges(info->package, die, ranges);
		return;
	}
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;)
		g_array_append_val(ranges, range);
}

uint64_t debug_info_entry(const struct debug_info *info, Dwarf_Die *function, uint64_t fallback)
{
	Dwarf_Addr entry = fallback;

	if (dwarf_package_has(info->package, function))
		dwarf_package_low_pc(info->package, function, &entry);
	else
		dwarf_entrypc(function, &entry);
	return entry;
}

bool debug_info_full_unit(struct debug_info *info, Dwarf_Die *unit, Dwarf_Die *ret)
{
	Dwarf_Attribute attribute;
	const char *name = dwarf_formstring(dwarf_attr(unit, DW_AT_dwo_name, &attribute));
	const char *directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));

	*ret = *unit;
	if (!name)
		name = dwarf_formstring(dwarf_attr(unit, DW_AT_GNU_dwo_name, &attribute));
	if (!name || unit_in_package(info, unit, ret))
		return true;
	/*
	 * libdw opens the .dwo file itself, at one of these two paths. It knows nothing of a
	 * container's root, and would block on a FIFO.
	 */
	return info->binary->root == OUR_ROOT && !is_special_file(info->directory, NULL, name) &&
	       !is_special_file(info->directory, directory, name) &&
	       dwarf_cu_info(unit->cu, NULL, NULL, NULL, ret, NULL, NULL, NULL) == 0 && ret->addr;
}
