/* The function symbols of an image and of its debug file, read on first use. */
#pragma once

#include "unwind/base/vector.h"
#include "unwind/unspool.h"
#include <libelf.h>

struct symbol {
	uint64_t start;
	/* Equal to `start` if the symbol has no size. */
	uint64_t end;
	/* The highest end among this symbol and those before it. */
	uint64_t reach;
	const char *name;
	uint8_t binding;
	bool is_from_go;
	/* False for a plain label. */
	bool is_function;
};

struct symbol_table {
	bool loaded;
	/* One for each start. */
	VECTOR(struct symbol) sorted;
	/* The other names. */
	VECTOR(struct symbol) aliases;
	/* Debug files that came late, which hold some of the names. */
	VECTOR(Elf *) added_files;
};

const struct symbol_table *image_symbols(struct unspool_image *image);
void symbol_table_clear(struct symbol_table *table);
/* The innermost symbol whose size covers `address`. */
const struct symbol *symbol_covering(const struct symbol_table *table, uint64_t address);
const struct symbol *symbol_at(const struct symbol_table *table, uint64_t address);
/* Whether the name is that of a piece which the compiler split off a function. */
bool symbol_is_fragment(const struct symbol *symbol);
