/* The name of a function in DWARF, with its scopes where the compiler has left them out. */
#pragma once

#include "profiler/names/debug_info.h"

struct die_names;

struct die_names *die_names_new(const struct debug_info *info);
void die_names_free(struct die_names *names);
/* A linkage name, which is still mangled, or else a plain one. NULL if there is none. It lasts as
 * long as `names`. */
const char *die_name(struct die_names *names, Dwarf_Die *function, bool is_cplusplus);
