/* A binary's DWARF, from wherever it is kept. */
#pragma once

#include <elfutils/libdw.h>

#include "profiler/binaries/binary.h"

struct debug_info;

/* NULL if there is none. A debug file that had to be downloaded adds its symbols to the image. */
struct debug_info *debug_info_open(const struct binary *binary, bool with_lines);
void debug_info_free(struct debug_info *info);
Dwarf *debug_info_dwarf(const struct debug_info *info);
/* The unit that holds a unit's functions: itself, or its counterpart in a .dwo file. */
bool debug_info_full_unit(const struct debug_info *info, Dwarf_Die *unit, Dwarf_Die *ret);
