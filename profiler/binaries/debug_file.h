/* Finds the separate file that holds a binary's debug information. */
#pragma once

#include <gelf.h>

#include "profiler/base/files.h"
#include "report/model/profile.h"
#include "unwind/unspool.h"

#define LONGEST_BUILD_ID 64

/*
 * Each of these returns a descriptor, or -1. A file counts only if it matches. `directories` is
 * NULL or ends in NULL, and the system's directory comes after them, in `root` and then in ours.
 */

/* By build id, then by debug link, and last the symbols packed in the binary (MiniDebugInfo). */
int debug_file_open(struct unspool_image *image, int root, const char *path, char **directories);
/* The same without the binary, by the build id and the debug link that a profile has kept of it. */
int debug_file_open_recorded(const struct profile_binary *binary, char **directories);
int debug_file_open_by_id(const uint8_t *id, size_t size, int root, char **directories);
/* From the servers in DEBUGINFOD_URLS. It can take long. */
int debug_file_download(const uint8_t *id, size_t size);
/* Takes `fd`, which may be -1. */
int keep_if_build_id(int fd, const uint8_t *id, size_t size);

/* NULL if the file has no such section, or one without bytes. */
Elf_Scn *find_section(Elf *elf, const char *name);
const char *section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header_ret);
