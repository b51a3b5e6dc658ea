#include "profiler/binaries/archive.h"

#include <elf.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define PAGE 4096
/* How far before its code a library's ELF header is looked for. */
#define LONGEST_SEARCH (UINT64_C(128) << 20)
#define LARGEST_MEMBER (UINT64_C(1) << 30)

static bool has_magic(int fd, uint64_t offset)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, (off_t)offset) == SELFMAG &&
	       memcmp(magic, ELFMAG, SELFMAG) == 0;
}

uint64_t find_in_archive(int archive, uint64_t offset)
{
	if (has_magic(archive, 0))
		return 0;
	/* A member that can be mapped must be page-aligned. */
	for (uint64_t at = offset - offset % PAGE; at > 0 && offset - at < LONGEST_SEARCH;
	     at -= PAGE) {
		if (has_magic(archive, at))
			return at;
	}
	return 0;
}

int copy_from_archive(int archive, uint64_t start)
{
	union {
		Elf32_Ehdr elf32;
		Elf64_Ehdr elf64;
	} header;
	off_t at = (off_t)start;
	uint64_t size;
	int fd;

	if (pread(archive, &header, sizeof(header), at) != sizeof(header))
		return -1;
	/* Linkers put the section header table last, so its end gives the file's size. */
	size = header.elf64.e_ident[EI_CLASS] == ELFCLASS64
		       ? header.elf64.e_shoff + header.elf64.e_shnum * sizeof(Elf64_Shdr)
		       : header.elf32.e_shoff + header.elf32.e_shnum * sizeof(Elf32_Shdr);
	fd = memfd_create("member", MFD_CLOEXEC);
	sendfile(fd, archive, &at, MIN(size ?: LARGEST_MEMBER, LARGEST_MEMBER));
	return fd;
}
