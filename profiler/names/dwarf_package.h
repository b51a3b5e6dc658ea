/*
 * A .dwp file, which packs a program's split units. libdw reads them only from 0.191 on. An older
 * one can walk their DIEs, but cannot tell where a unit's strings, addresses and ranges begin.
 */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct code_range {
	uint64_t start;
	uint64_t end;
};

struct dwarf_package;

/*
 * `program` has the skeleton units. Both must outlive the result, and `elf` is changed in memory.
 * NULL if `elf` is no package.
 */
struct dwarf_package *dwarf_package_open(Elf *elf, Elf *program);
void dwarf_package_free(struct dwarf_package *package);

/* The DIE of the split unit that belongs to a skeleton's. */
bool dwarf_package_unit(struct dwarf_package *package, Dwarf_Die *skeleton, Dwarf_Die *ret);
/* Whether the DIE is in a unit that dwarf_package_unit gave. The package may be NULL. */
bool dwarf_package_has(const struct dwarf_package *package, const Dwarf_Die *die);

/* These are for such DIEs. */
const char *dwarf_package_text(const struct dwarf_package *package, Dwarf_Attribute *attribute);
bool dwarf_package_low_pc(const struct dwarf_package *package, Dwarf_Die *die, uint64_t *ret);
/* Appends to an array of struct code_range. */
void dwarf_package_ranges(const struct dwarf_package *package, Dwarf_Die *die, GArray *ranges);
