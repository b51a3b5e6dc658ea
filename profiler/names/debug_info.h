/* Opens a binary's DWARF: in the binary, in a separate debug file, or from debuginfod. */
#pragma once

#include <elfutils/libdw.h>

#include "profiler/binaries/binary.h"
#include "profiler/names/dwarf_package.h"
#include "profiler/names/line_table.h"

struct debug_info;

/* NULL if there is none. A debug file that had to be downloaded adds its symbols to the image. */
struct debug_info *debug_info_open(const struct binary *binary, bool with_lines);
void debug_info_free(struct debug_info *info);
Dwarf *debug_info_dwarf(const struct debug_info *info);
/*
 * The unit DIE that holds `unit`'s functions: itself, or for a skeleton, the split unit in a .dwp
 * or .dwo file. False if that cannot be opened.
 */
bool debug_info_full_unit(struct debug_info *info, Dwarf_Die *unit, Dwarf_Die *ret);

/* libdw's own functions for these three cannot read a unit that is in a .dwp file. */
const char *debug_info_text(const struct debug_info *info, Dwarf_Die *die, unsigned name);
/* Fills an array of struct code_range. */
void debug_info_ranges(const struct debug_info *info, Dwarf_Die *die, GArray *ranges);
uint64_t debug_info_entry(const struct debug_info *info, Dwarf_Die *function, uint64_t fallback);

/* The DIE that one of `die`'s own attributes refers to, which may be in the supplementary file. */
bool debug_info_follow(const struct debug_info *info, Dwarf_Die *die, unsigned name,
		       Dwarf_Die *ret);
/* Never NULL. Free it with line_table_free. */
struct line_table *debug_info_lines(const struct debug_info *info, Dwarf_Die *unit);
