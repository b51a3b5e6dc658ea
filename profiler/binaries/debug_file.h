/* Finds the separate file that holds a binary's debug information. */
#pragma once

#include <gelf.h>

#include "profiler/base/files.h"
#include "report/model/profile.h"
#include "unwind/unspool.h"

#define LONGEST_BUILD_ID 64

/*
 * Each of these returns a descriptor, or -1. A file is accepted only if its build id matches, or
 * without one, its CRC. `directories` is NULL or ends in NULL. After them /usr/lib/debug is
 * searched, first in `root` and then in our own root.
 */

/* By build id, then by .gnu_debuglink, and last from .gnu_debugdata (MiniDebugInfo). */
int debug_file_open(struct unspool_image *image, int root, const char *path, char **directories);
/* The same without the binary, from the build id and debug link that a profile recorded. */
int debug_file_open_recorded(const struct profile_binary *binary, char **directories);
int debug_file_open_by_id(const uint8_t *id, size_t size, int root, char **directories);
/* Asks the servers in DEBUGINFOD_URLS, which can be slow. */
int debug_file_download(const uint8_t *id, size_t size);
/* The same, for the binary itself. */
int binary_download(const uint8_t *id, size_t size);
/* Returns `fd` if its file has this build id. Otherwise closes it and returns -1. Accepts -1. */
int keep_if_build_id(int fd, const uint8_t *id, size_t size);

/* NULL if the file has no such section, or it is SHT_NOBITS. */
Elf_Scn *find_section(Elf *elf, const char *name);
/* "" for a section that is damaged or SHT_NOBITS. */
const char *section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header_ret);

/* Unpacks the symbols in the .gnu_debugdata of the open `binary`. Returns a descriptor or -1. */
int open_mini_debug_info(int binary);
