/*
 * Maps an address to its inlined calls and source lines, by DWARF. Units and functions are indexed
 * on first use.
 */
#pragma once

#include "profiler/names/debug_info.h"

struct source_map;

/* Takes `info`. */
struct source_map *source_map_new(struct debug_info *info, bool with_lines);
void source_map_free(struct source_map *map);
/*
 * Appends at least one profile_line, innermost first. Names are as the compiler mangled them, or
 * NULL. The strings last as long as the map.
 */
void source_map_find(struct source_map *map, uint64_t address, GArray *lines);
/* Where the compiler ran for the code at `address`: relative file names start there. May be NULL.
 */
const char *source_map_directory(struct source_map *map, uint64_t address);
