/* Symbolizes the ELF addresses of one binary, from its symbols, DWARF or runtime's tables. */
#pragma once

#include "profiler/binaries/binary.h"
#include "profiler/names/naming_options.h"
#include "report/model/profile.h"

struct binary_names;

struct binary_names *binary_names_new(const struct binary *binary,
				      const struct naming_options *options);
void binary_names_free(struct binary_names *names);

/* Appends at least one profile_line, innermost first. Their strings last as long as `names`. */
void binary_names_find(struct binary_names *names, uint64_t address, GArray *lines);
/* As source_map_directory. */
const char *binary_names_directory(struct binary_names *names, uint64_t address);
/* How many of the addresses so far lay in functions with no name. */
size_t binary_names_misses(const struct binary_names *names);
const char *binary_names_path(const struct binary_names *names);
