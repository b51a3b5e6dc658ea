#include "profiler/names/binary_names.h"

#include "profiler/names/demangle.h"
#include "profiler/names/source_map.h"
#include "profiler/runtimes/runtimes.h"

struct binary_names {
	const struct binary *binary;
	const struct naming_options *options;
	bool has_tried_dwarf;
	struct source_map *source;
	GStringChunk *strings;
	/* From a symbol's string, compared by pointer, to its demangled name. */
	GHashTable *demangled;
	/* From a symbol, likewise, to the result of is_folded. */
	GHashTable *folded;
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
	names->folded = g_hash_table_new(NULL, NULL);
	return names;
}

void binary_names_free(struct binary_names *names)
{
	g_clear_pointer(&names->source, source_map_free);
	g_string_chunk_free(names->strings);
	g_hash_table_unref(names->demangled);
	g_hash_table_unref(names->folded);
	g_free(names);
}

static const char *demangle_cached(struct binary_names *names, const char *symbol)
{
	char *name = g_hash_table_lookup(names->demangled, symbol);

	if (!name) {
		name = demangle(symbol);
		g_hash_table_insert(names->demangled, (gpointer)symbol, name);
	}
	return name;
}

/* Takes `text`, and returns a copy that lives as long as `names`. */
static const char *intern_string(struct binary_names *names, char *text)
{
	const char *kept = g_string_chunk_insert_const(names->strings, text);

	g_free(text);
	return kept;
}

static struct source_map *get_source_map(struct binary_names *names)
{
	struct debug_info *info;

	if (names->has_tried_dwarf)
		return names->source;
	names->has_tried_dwarf = true;
	info = debug_info_open(names->binary, names->options->with_lines);
	names->source = info ? source_map_new(info, names->options->with_lines) : NULL;
	return names->source;
}

static bool is_in_identifier(char letter)
{
	return g_ascii_isalnum(letter) || letter == '_';
}

/* Whether `symbol` has the last identifier of `name`, without its template arguments, as a word. */
static bool has_identifier_of(const char *symbol, const char *name)
{
	size_t end = strcspn(name, "<"), start;
	g_autofree char *word = NULL;

	while (end && !is_in_identifier(name[end - 1]))
		end--;
	for (start = end; start && is_in_identifier(name[start - 1]);)
		start--;
	word = g_strndup(name + start, end - start);
	for (const char *at = symbol; word[0] && (at = strstr(at, word)); at++) {
		if ((at == symbol || !is_in_identifier(at[-1])) &&
		    !is_in_identifier(at[end - start]))
			return true;
	}
	return !word[0];
}

/*
 * Whether the symbol is that of another function, which the linker folded into the one that DWARF
 * describes. The inlined calls and lines are that one's, so it must give the name too.
 */
static bool is_folded(struct binary_names *names, const struct unspool_function *function,
		      const char *dwarf_name)
{
	size_t length = strlen(dwarf_name);
	bool is_mangled = g_str_has_prefix(dwarf_name, "_Z") || g_str_has_prefix(dwarf_name, "_R");
	gpointer known;
	uint64_t address;
	bool result;

	/* A library's public name for a function, such as malloc for __libc_malloc, is the better
	 * one. */
	if ((strncmp(function->name, dwarf_name, length) == 0 &&
	     strchr(".@", function->name[length])) ||
	    (dwarf_name[0] == '_' && !is_mangled))
		return false;
	if (g_hash_table_lookup_extended(names->folded, function->name, NULL, &known))
		return known;
	/* A C++ function that is local to its file has no linkage name in DWARF to look for. */
	if (!is_mangled && g_str_has_prefix(function->name, "_Z"))
		result = !has_identifier_of(demangle_cached(names, function->name), dwarf_name);
	else
		result = strcmp(demangle_cached(names, function->name),
				demangle_cached(names, dwarf_name)) != 0 &&
			 unspool_image_symbol(names->binary->image, dwarf_name, &address) ==
				 UNSPOOL_OK &&
			 address == function->start;
	g_hash_table_insert(names->folded, (gpointer)function->name, GINT_TO_POINTER(result));
	return result;
}

/*
 * Names the function that is not inlined. The ELF symbol is preferred to `dwarf_name`, as it tells
 * clones and split parts apart (f.constprop.0, f.cold).
 */
static const char *outermost_name(struct binary_names *names, uint64_t address,
				  const char *dwarf_name)
{
	const struct binary *binary = names->binary;
	struct unspool_function function = { .size = sizeof(function), .start = address };

	unspool_image_function(binary->image, address, &function);
	/* Even if no DWARF is wanted, debuginfod may have the missing symbols. */
	if (!function.name && !names->has_tried_dwarf && g_getenv("DEBUGINFOD_URLS") &&
	    get_source_map(names))
		unspool_image_function(binary->image, address, &function);
	if (function.name && dwarf_name && is_folded(names, &function, dwarf_name))
		function.name = NULL;
	if (function.name || dwarf_name)
		return demangle_cached(names, function.name ?: dwarf_name);
	names->misses += binary->path[0] == '/';
	return intern_string(names, name_by_address(binary->path, function.start));
}

void binary_names_find(struct binary_names *names, uint64_t address, GArray *lines)
{
	const struct naming_options *options = names->options;
	const struct binary *binary = names->binary;
	guint first = lines->len;
	struct profile_line *line;

	if (binary->image && runtimes_name_in_binary(binary, address, lines))
		return;
	if (binary->image && (options->with_inlines || options->with_lines) &&
	    get_source_map(names))
		source_map_find(names->source, address, lines);
	else
		g_array_append_vals(lines, &(struct profile_line){ 0 }, 1);
	for (line = &g_array_index(lines, struct profile_line, first); ++first < lines->len; line++)
		line->function =
			line->function ? demangle_cached(names, line->function) : "[inlined]";
	if (binary->image)
		line->function = outermost_name(names, address, line->function);
	else
		line->function = binary->path[0]
					 ? intern_string(names, g_path_get_basename(binary->path))
					 : "[unknown]";
}

const char *binary_names_directory(struct binary_names *names, uint64_t address)
{
	return get_source_map(names) ? source_map_directory(names->source, address) : NULL;
}

size_t binary_names_misses(const struct binary_names *names)
{
	return names->misses;
}

const char *binary_names_path(const struct binary_names *names)
{
	return names->binary->path;
}
