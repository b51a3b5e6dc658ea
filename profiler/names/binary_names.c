#include "profiler/names/binary_names.h"

#include "profiler/names/demangle.h"
#include "profiler/names/source_map.h"
#include "profiler/runtimes/runtimes.h"

struct binary_names {
	const struct binary *binary;
	const struct naming_options *options;
	bool has_sought_source;
	struct source_map *source;
	GStringChunk *strings;
	/* From a symbol, by its address in memory, to its demangled name. */
	GHashTable *demangled;
	size_t misses;
};

struct binary_names *binary_names_new(const struct binary *binary,
				      const struct naming_options *options)
{
	struct binary_names *names = g_new0(struct binary_names, 1);

	names->options = options;
	names->binary = binary;
	names->strings = g_string_chunk_new(4096);
	names->demangled = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return names;
}

void binary_names_free(struct binary_names *names)
{
	g_clear_pointer(&names->source, source_map_free);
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

static const char *keep(struct binary_names *names, char *made_up)
{
	const char *kept = g_string_chunk_insert_const(names->strings, made_up);

	g_free(made_up);
	return kept;
}

static struct source_map *source_of(struct binary_names *names)
{
	struct debug_info *info;

	if (names->has_sought_source)
		return names->source;
	names->has_sought_source = true;
	info = debug_info_open(names->binary, names->options->with_lines);
	names->source = info ? source_map_new(info, names->options->with_lines) : NULL;
	return names->source;
}

/* A symbol tells clones and pieces apart, so it goes before the name in the debug information. */
static const char *outermost_name(struct binary_names *names, uint64_t address,
				  const char *in_source)
{
	const struct binary *binary = names->binary;
	struct unspool_function function = { .size = sizeof(function), .start = address };

	unspool_image_function(binary->image, address, &function);
	/* Even where no source is wanted, a server may have the symbols. */
	if (!function.name && !names->has_sought_source && g_getenv("DEBUGINFOD_URLS") &&
	    source_of(names))
		unspool_image_function(binary->image, address, &function);
	if (function.name || in_source)
		return readable(names, function.name ? function.name : in_source);
	names->misses += binary->path[0] == '/';
	return keep(names, name_by_address(binary->path, function.start));
}

void binary_names_find(struct binary_names *names, uint64_t address, GArray *lines)
{
	const struct naming_options *options = names->options;
	const struct binary *binary = names->binary;
	guint first = lines->len;
	struct profile_line *line;

	if (binary->image && runtimes_name_in_binary(binary, address, lines))
		return;
	if (binary->image && (options->with_inlines || options->with_lines) && source_of(names))
		source_map_find(names->source, address, lines);
	else
		g_array_append_vals(lines, &(struct profile_line){ 0 }, 1);
	for (line = &g_array_index(lines, struct profile_line, first); ++first < lines->len; line++)
		line->function = line->function ? readable(names, line->function) : "[inlined]";
	if (binary->image)
		line->function = outermost_name(names, address, line->function);
	else
		line->function = binary->path[0] ? keep(names, g_path_get_basename(binary->path))
						 : "[unknown]";
}

size_t binary_names_misses(const struct binary_names *names)
{
	return names->misses;
}

const char *binary_names_path(const struct binary_names *names)
{
	return names->binary->path;
}
