#include "profiler/runtimes/code_table.h"

#include "report/model/pair_table.h"

#define PAGE_BITS 12
#define LARGEST_FUNCTION (UINT64_C(64) << 20)
#define MAX_BYTES ((size_t)256 << 20)
/* The estimated overhead of an entry in `pages`. */
#define BYTES_PER_PAGE 96
/* A page that is reused all the time forgets its oldest functions. */
#define MAX_IN_PAGE 2048

#define function_at(table, page, index)                                \
	(&g_array_index((table)->functions, struct generated_function, \
			g_array_index(page, uint32_t, index)))

void code_table_init(struct code_table *table)
{
	*table = (struct code_table){ g_array_new(false, false, sizeof(struct generated_function)),
				      g_string_chunk_new(4096),
				      g_hash_table_new_full(pair_hash, NULL, NULL,
							    (GDestroyNotify)g_array_unref) };
}

void code_table_clear(struct code_table *table)
{
	g_array_unref(table->functions);
	g_string_chunk_free(table->names);
	g_hash_table_unref(table->pages);
}

static void add_to_page(struct code_table *table, uint64_t number, uint32_t index)
{
	GArray *page = g_hash_table_lookup(table->pages, GSIZE_TO_POINTER(number));

	if (!page) {
		page = g_array_new(false, false, sizeof(uint32_t));
		g_hash_table_insert(table->pages, GSIZE_TO_POINTER(number), page);
		table->bytes += BYTES_PER_PAGE;
	}
	if (page->len == MAX_IN_PAGE)
		g_array_remove_range(page, 0, MAX_IN_PAGE / 2);
	g_array_append_val(page, index);
	table->bytes += sizeof(index);
}

void code_table_add(struct code_table *table, uint64_t start, uint64_t size, uint64_t time,
		    const char *name)
{
	struct generated_function function = { start, start + size, time };
	const struct generated_function *newest = code_table_find(table, start, UINT64_MAX);

	table->is_full = table->bytes > MAX_BYTES;
	if (table->is_full || function.end <= start || size > LARGEST_FUNCTION || !name[0] ||
	    (newest && newest->start == start && newest->end == function.end &&
	     strcmp(newest->name, name) == 0))
		return;
	function.name = g_string_chunk_insert(table->names, name);
	table->bytes += sizeof(function) + strlen(name);
	for (uint64_t page = start >> PAGE_BITS; page <= (function.end - 1) >> PAGE_BITS; page++)
		add_to_page(table, page, table->functions->len);
	g_array_append_val(table->functions, function);
}

struct generated_function *code_table_find(const struct code_table *table, uint64_t address,
					   uint64_t time)
{
	const GArray *page =
		g_hash_table_lookup(table->pages, GSIZE_TO_POINTER(address >> PAGE_BITS));
	struct generated_function *earliest = NULL;

	for (guint i = page ? page->len : 0; i-- > 0;) {
		struct generated_function *function = function_at(table, page, i);

		if (address < function->start || address >= function->end)
			continue;
		if (function->time <= time)
			return function;
		/* A runtime may report a function long after it first ran. */
		earliest = function;
	}
	return earliest;
}
