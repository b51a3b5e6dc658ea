/* Reads an ELF core file: its threads' registers, its mapped files and its memory. */
#pragma once

#include <gelf.h>
#include <glib.h>

#include "profiler/target/thread_state.h"

struct core_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	/* Points into the NT_FILE note. */
	const char *path;
};

struct core_file {
	int fd;
	Elf *elf;
	const struct unspool_arch *arch;
	char name[16];
	/* AT_SYSINFO_EHDR and AT_ENTRY from the auxiliary vector, or 0. */
	uint64_t vdso;
	uint64_t entry;
	/* Arrays of GElf_Phdr (the PT_LOADs), struct thread_state and struct core_mapping. */
	GArray *segments;
	GArray *threads;
	GArray *mappings;
};

/* Call core_file_close after a failure too. */
bool core_file_open(struct core_file *core, const char *path, GError **error);
void core_file_close(struct core_file *core);
/* Reads the dumped memory. Its context is the struct core_file. */
unspool_read_function core_file_read;
