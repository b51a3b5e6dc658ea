/* The objects that the dynamic loader has mapped, read in place. Safe in a signal handler. */
#pragma once

#include <link.h>

#include "unwind/sources/cfi/table.h"

struct own_object {
	struct span span;
	uint64_t bias;
	const ElfW(Phdr) * headers;
	size_t header_count;
	/* Empty for the program. */
	const char *path;
	/* It cannot be unloaded while this library is in use. */
	bool is_permanent;
};

#define MOST_VIEWED_SEGMENTS 8

/* An object's .eh_frame_hdr. It points into itself, so it must not move. */
struct own_tables {
	struct segment segments[MOST_VIEWED_SEGMENTS];
	struct object view;
	struct cfi_header header;
};

bool own_object_find(uint64_t address, struct own_object *ret);
/* From the build id and the load address. 0 if it can be unloaded, and has no build id. */
uint64_t own_object_identity(const struct own_object *object);
/* The executable segment that holds the address. Empty if there is none. */
struct span own_object_code(const struct own_object *object, uint64_t address);
/* The file to open for an object's `path`. It may have been replaced since it was loaded. */
const char *own_file_path(const char *path);
void own_tables_open(struct own_tables *tables, const struct own_object *object);
/* Whether the address is in the dynamic loader's entry code, which has no CFI and no caller. */
bool is_in_loader_entry(const struct own_object *object, uint64_t address);
