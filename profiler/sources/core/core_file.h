/* A core file: its threads, its files and its memory. */
#pragma once

#include <gelf.h>
#include <glib.h>

#include "profiler/sources/core/thread_state.h"

struct core_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	/* In the core's notes. */
	const char *path;
};

struct core_file {
	int fd;
	Elf *elf;
	const struct unspool_arch *arch;
	char name[16];
	/* From the auxiliary vector, or 0. */
	uint64_t vdso;
	uint64_t entry;
	/* Of GElf_Phdr, struct thread_state and struct core_mapping. */
	GArray *segments;
	GArray *threads;
	GArray *mappings;
};

/* Call core_file_close after a failure too. */
bool core_file_open(struct core_file *core, const char *path, GError **error);
void core_file_close(struct core_file *core);
unspool_read_function core_file_read;
