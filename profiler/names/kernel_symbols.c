#include "profiler/names/kernel_symbols.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "profiler/base/by_address.h"
#include "profiler/names/bpf_names.h"

/* kallsyms gives no sizes. An address further than this past a symbol is left unnamed. */
#define LARGEST_FUNCTION (1 << 18)

struct kernel_symbol {
	uint64_t address;
	uint64_t size;
	const char *name;
};

struct kernel_symbols {
	/* If set, the kernel is asked for each name, and `sorted` only caches the answers. */
	struct bpf_names *bpf;
	GArray *sorted;
	GStringChunk *names;
	uint64_t text;
};

/* A line is "ADDRESS TYPE NAME", and for a module a tab and its name. Returns the address. */
static uint64_t add_line(struct kernel_symbols *symbols, char *line)
{
	struct kernel_symbol symbol = { strtoull(line, &line, 16), LARGEST_FUNCTION };

	if (strlen(line) > 3 && strchr("tTwW", line[1])) {
		symbol.name = g_string_chunk_insert_len(symbols->names, line + 3,
							(gssize)strcspn(line + 3, "\t\n"));
		g_array_append_val(symbols->sorted, symbol);
		if (strcmp(symbol.name, "_text") == 0)
			symbols->text = symbol.address;
	}
	return symbol.address;
}

struct kernel_symbols *kernel_symbols_read(void)
{
	struct kernel_symbols *symbols = g_new0(struct kernel_symbols, 1);
	FILE *list = fopen("/proc/kallsyms", "re");
	uint64_t highest = 0;
	bool is_sorted = true;
	char line[1024], buffer[65536];

	symbols->sorted = g_array_new(false, false, sizeof(struct kernel_symbol));
	symbols->names = g_string_chunk_new(65536);
	symbols->bpf = bpf_names_new();
	if (list)
		setvbuf(list, buffer, _IOFBF, sizeof(buffer));
	while (list && fgets_unlocked(line, sizeof(line), list)) {
		/* Half of the symbols are __pfx_NAME, which only marks the padding before NAME. */
		uint64_t address = strstr(line, " __pfx_") ? highest : add_line(symbols, line);

		is_sorted &= address >= highest;
		highest = MAX(highest, address);
		/* Stop if addresses are hidden (all zero). With BPF, only _text is needed. */
		if ((!highest && symbols->sorted->len) || (symbols->bpf && symbols->text))
			break;
	}
	if (list)
		fclose(list);
	if (symbols->bpf)
		g_array_set_size(symbols->sorted, 0);
	if (!is_sorted)
		g_array_sort(symbols->sorted, compare_starts);
	if (!highest)
		g_clear_pointer(&symbols, kernel_symbols_free);
	return symbols;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
	g_clear_pointer(&symbols->bpf, bpf_names_free);
	g_array_unref(symbols->sorted);
	g_string_chunk_free(symbols->names);
	g_free(symbols);
}

const char *kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address)
{
	const struct kernel_symbol *sorted = (const void *)symbols->sorted->data;
	guint after = count_starting_by(symbols->sorted, address);
	struct kernel_symbol found;

	if (after && address - sorted[after - 1].address < sorted[after - 1].size)
		return sorted[after - 1].name;
	if (!symbols->bpf ||
	    !(found.name = bpf_names_find(symbols->bpf, address, &found.address, &found.size)))
		return NULL;
	found.name = g_string_chunk_insert(symbols->names, found.name);
	g_array_insert_val(symbols->sorted, count_starting_by(symbols->sorted, found.address),
			   found);
	return found.name;
}

uint64_t kernel_symbols_text(const struct kernel_symbols *symbols)
{
	return symbols->text;
}
