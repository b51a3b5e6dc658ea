#include "profiler/sources/heap/obstacles.h"

#include <glib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "profiler/base/files.h"
#include "profiler/runtimes/elf_file.h"

#define IS_GO "is a Go program, which does not allocate with malloc. Use Go's own heap profile"
#define ATTACH ". As root, attach to it with --alloc -p PID"

static bool is_go(Elf *elf)
{
	size_t names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    g_strcmp0(elf_strptr(elf, names, header.sh_name), ".go.buildinfo") == 0)
			return true;
	}
	return false;
}

/* The loader itself, run as a program, has a soname in place of an interpreter. */
static bool is_static(struct elf_file *file)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(file->elf, i, &header); i++) {
		if (header.p_type == PT_INTERP)
			return false;
	}
	return !elf_file_symbol(file, "_rtld_global");
}

static bool gains_privileges(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
	       ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
	       (getuid() != 0 && fgetxattr(fd, "security.capability", NULL, 0) > 0);
}

static struct obstacle examine(struct elf_file *file)
{
	if (is_go(file->elf))
		return (struct obstacle){ IS_GO };
	if (gelf_getclass(file->elf) != ELFCLASS64)
		return (struct obstacle){
			"is a 32-bit program, and the library is for 64-bit ones"
		};
	if (is_static(file))
		return (struct obstacle){
			"is linked statically, so no library can be preloaded into it" ATTACH
		};
	if (gains_privileges(file->fd))
		return (struct obstacle){ "is setuid, setgid or has capabilities, so the loader "
					  "preloads no library into it" ATTACH };
	if (elf_file_symbol(file, "malloc") || elf_file_symbol(file, "_rjem_malloc"))
		return (struct obstacle){ "has an allocator of its own, whose calls a preloaded "
					  "library does not see" ATTACH,
					  true };
	return (struct obstacle){ 0 };
}

struct obstacle obstacle_to_preloading(const char *path)
{
	struct elf_file file;
	struct obstacle obstacle = { 0 };

	if (elf_file_open(&file, open_regular_file(path)))
		obstacle = examine(&file);
	elf_file_close(&file);
	return obstacle;
}

struct obstacle obstacle_to_probing(const char *path)
{
	struct elf_file file;
	struct obstacle obstacle = { 0 };

	if (elf_file_open(&file, open_regular_file(path)))
		obstacle.reason = is_go(file.elf)			  ? IS_GO
				  : gelf_getclass(file.elf) != ELFCLASS64 ? "is a 32-bit program"
									  : NULL;
	elf_file_close(&file);
	return obstacle;
}
