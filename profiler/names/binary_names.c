#include "profiler/names/binary_names.h"

#include "profiler/names/demangle.h"

struct binary_names {
	const struct binary *binary;
	GStringChunk *strings;
	/* From a symbol, by its address in memory, to its demangled name. */
	GHashTable *demangled;
	size_t misses;
};

struct binary_names *binary_names_new(const struct binary *binary, bool with_source)
{
	struct binary_names *names = g_new0(struct binary_names, 1);

	(void)with_source;
	names->binary = binary;
	names->strings = g_string_chunk_new(4096);
	names->demangled = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return names;
}

void binary_names_free(struct binary_names *names)
{
	g_string_chunk_free(names->strings);
	g_hash_table_unref(names->demangled);
	g_free(names);
}

static const char *readable(struct binary_names *names, const char *symbol)
{
	char *name = g_hash_table_lookup(names->demangled, symbol);

	if (!name) {
		name = demangle(symbol);
		g_hash_table_insert(names->demangled, (gpointer)symbol, name);
	}
	return name;
}

static const char *function_name(struct binary_names *names, uint64_t address)
{
	const struct binary *binary = names->binary;
	struct unspool_function function = { .size = sizeof(function), .start = address };
	g_autofree char *made_up = NULL;

	if (!binary->image) {
		made_up =
			binary->path[0] ? g_path_get_basename(binary->path) : g_strdup("[unknown]");
		return g_string_chunk_insert_const(names->strings, made_up);
	}
	if (unspool_image_function(binary->image, address, &function) == UNSPOOL_OK &&
	    function.name)
		return readable(names, function.name);
	names->misses += binary->path[0] == '/';
	made_up = name_by_address(binary->path, function.start);
	return g_string_chunk_insert_const(names->strings, made_up);
}

void binary_names_find(struct binary_names *names, uint64_t address, GArray *lines)
{
	struct profile_line line = { .function = function_name(names, address) };

	g_array_append_val(lines, line);
}

size_t binary_names_misses(const struct binary_names *names)
{
	return names->misses;
}

const char *binary_names_path(const struct binary_names *names)
{
	return names->binary->path;
}
