/* The function symbols of an object and of its debug file, read on first use. */
#pragma once

#include <libelf.h>

#include "unwind/base/span.h"
#include "unwind/unspool.h"

struct object;

struct symbol {
	uint64_t start;
	/* Equal to `start` if the symbol has no size. */
	uint64_t end;
	/* The highest end of this symbol and all before it, to stop a search backwards. */
	uint64_t highest_end;
	/* Empty for a function that is known only by its bounds. */
	const char *name;
	uint8_t binding;
	/* The low bit of its value, which on ARM marks Thumb code. */
	uint8_t mode;
	/* It wins over every other name for the same address. */
	bool is_preferred;
	/* False for a plain label. */
	bool is_function;
};

struct symbol_table {
	bool loaded;
	/* May be NULL. Pushes onto `sorted` the names that are in no symbol table, such as Go's. */
	void (*add_more)(void *context);
	void *context;
	/* One symbol for each start address: the one with the best name. */
	VECTOR(struct symbol) sorted;
	/* The other symbols at those addresses. */
	VECTOR(struct symbol) aliases;
	/*
	 * Local symbols with no type or size. NASM writes one for each loop in a function, so they
	 * bound nothing. One only names a function that something else shows to begin there.
	 */
	VECTOR(struct symbol) labels;
	/* Files from object_add_symbols. They stay open because names point into them. */
	VECTOR(Elf *) added_files;
};

const struct symbol_table *object_symbols(struct object *object);
/* Adds the symbols of a debug file that was found later. `fd` may be closed afterwards. */
enum unspool_error object_add_symbols(struct object *object, int fd);
void symbol_table_clear(struct symbol_table *table);
/* The innermost symbol whose size covers `address`. */
const struct symbol *symbol_covering(const struct symbol_table *table, uint64_t address);
/* Narrows the span to the addresses whose innermost symbol is the same as that of `address`. */
void symbol_cut_span(const struct symbol_table *table, uint64_t address, struct span *span);
/* The name may lack the symbol's version. */
const struct symbol *symbol_named(const struct symbol_table *table, const char *name);
const struct symbol *symbol_at(const struct symbol_table *table, uint64_t address);
const struct symbol *symbol_or_label_at(const struct symbol_table *table, uint64_t address);
/* Whether it names a fragment that the compiler split off a function, such as foo.cold. */
bool symbol_is_fragment(const struct symbol *symbol);
