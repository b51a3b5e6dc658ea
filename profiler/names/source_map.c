#include "profiler/names/source_map.h"

#include <dwarf.h>

#include "profiler/base/by_address.h"
#include "profiler/names/die_names.h"
#include "report/model/profile.h"

#define NO_SCOPE UINT32_MAX
/* Linkers move the ranges of discarded code to 0, 1, -1 or -2. */
#define LOWEST_ADDRESS 2
/* A backward search for ranges that contain an address gives up after this many that do not. */
#define MAX_NESTED_RANGES 32

/* An address range of the scope whose index is `owner`. */
struct span {
	uint64_t start;
	uint64_t end;
	uint32_t owner;
};

/* A DIE that has code: a compilation unit, a subprogram or an inlined subroutine. */
struct scope {
	Dwarf_Die die;
	/* For an inlined subroutine, the scope that it is inlined into. Otherwise NO_SCOPE. */
	uint32_t parent;
	/*
	 * The spans of a unit's subprograms, or of a subprogram's inlined calls. NULL until needed.
	 */
	GArray *spans;
	/* Of a unit. NULL until needed. */
	struct line_table *lines;
	bool is_cplusplus;
};

struct source_map {
	struct debug_info *info;
	bool with_lines;
	GArray *scopes;
	GArray *units;
	struct die_names *names;
	/* Those of the DIE that is being added. */
	GArray *ranges;
};

#define scope_at(map, id) (&g_array_index((map)->scopes, struct scope, id))
#define span_at(spans, index) (&g_array_index(spans, struct span, index))

/* Appends the DIE's ranges to `spans`. Returns the new scope, or NO_SCOPE if it has no code. */
static uint32_t add_scope(struct source_map *map, Dwarf_Die *die, uint32_t parent, GArray *spans)
{
	uint32_t id = map->scopes->len;
	struct scope scope = { *die, parent, NULL };
	guint count_before = spans->len;

	debug_info_ranges(map->info, die, map->ranges);
	for (guint i = 0; i < map->ranges->len; i++) {
		const struct code_range *range = &g_array_index(map->ranges, struct code_range, i);
		struct span span = { range->start, range->end, id };

		if (span.start >= LOWEST_ADDRESS && span.start < span.end)
			g_array_append_val(spans, span);
	}
	if (spans->len == count_before)
		return NO_SCOPE;
	g_array_append_val(map->scopes, scope);
	return id;
}

struct source_map *source_map_new(struct debug_info *info, bool with_lines)
{
	struct source_map *map = g_new(struct source_map, 1);
	Dwarf_Die die;

	*map = (struct source_map){ info,
				    with_lines,
				    g_array_new(false, false, sizeof(struct scope)),
				    g_array_new(false, false, sizeof(struct span)),
				    die_names_new(info),
				    g_array_new(false, false, sizeof(struct code_range)) };
	/* clang emits no .debug_aranges, so the ranges come from each unit's DIE. */
	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(debug_info_dwarf(info), unit, &unit, NULL, NULL, &die, NULL) == 0;) {
		if (die.addr)
			add_scope(map, &die, NO_SCOPE, map->units);
	}
	g_array_sort(map->units, compare_starts);
	return map;
}

void source_map_free(struct source_map *map)
{
	for (guint id = 0; id < map->scopes->len; id++) {
		g_clear_pointer(&scope_at(map, id)->spans, g_array_unref);
		g_clear_pointer(&scope_at(map, id)->lines, line_table_free);
	}
	die_names_free(map->names);
	g_array_unref(map->scopes);
	g_array_unref(map->units);
	g_array_unref(map->ranges);
	debug_info_free(map->info);
	g_free(map);
}

static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
	       tag == DW_TAG_enumeration_type || tag == DW_TAG_lexical_block ||
	       tag == DW_TAG_module;
}

/* Adds a scope for each DIE under `top` that has the tag `wanted` and some code, in pre-order. */
static void add_descendants(struct source_map *map, Dwarf_Die top, uint32_t parent, int wanted,
			    GArray *spans)
{
	g_autoptr(GArray) ancestors = g_array_new(false, false, sizeof(struct scope));
	struct scope next = { .parent = parent };
	bool has_next = dwarf_child(&top, &next.die) == 0;

	while (has_next) {
		int tag = dwarf_tag(&next.die);
		uint32_t added =
			tag == wanted ? add_scope(map, &next.die, next.parent, spans) : NO_SCOPE;
		bool descends = wanted == DW_TAG_subprogram ? may_hold_functions(tag)
							    : tag != DW_TAG_subprogram;
		struct scope child = { .parent = added != NO_SCOPE && wanted != DW_TAG_subprogram
							 ? added
							 : next.parent };

		if (descends && dwarf_child(&next.die, &child.die) == 0) {
			g_array_append_val(ancestors, next);
			next = child;
			continue;
		}
		while (!(has_next = dwarf_siblingof(&next.die, &next.die) == 0) && ancestors->len) {
			next = g_array_index(ancestors, struct scope, ancestors->len - 1);
			g_array_set_size(ancestors, ancestors->len - 1);
		}
	}
}

/*
 * The earliest scope whose span contains `address`. Several can: each unit that instantiated a
 * template claims the one copy that the linker kept, which is the first unit's.
 */
static uint32_t first_owner(GArray *sorted, uint64_t address)
{
	guint after = count_starting_by(sorted, address), misses = 0;
	uint32_t owner = NO_SCOPE;

	for (; after > 0 && misses < MAX_NESTED_RANGES; after--) {
		if (address < span_at(sorted, after - 1)->end)
			owner = MIN(owner, span_at(sorted, after - 1)->owner);
		else
			misses++;
	}
	return owner;
}

static bool is_cplusplus(Dwarf_Die *unit)
{
	/* DW_LANG_C_plus_plus_17 and _20, which are newer than some headers. */
	static const int languages[] = { DW_LANG_C_plus_plus,
					 DW_LANG_C_plus_plus_03,
					 DW_LANG_C_plus_plus_11,
					 DW_LANG_C_plus_plus_14,
					 0x2a,
					 0x2b };

	for (size_t i = 0; i < G_N_ELEMENTS(languages); i++) {
		if (dwarf_srclang(unit) == languages[i])
			return true;
	}
	return false;
}

static uint32_t find_function(struct source_map *map, uint32_t unit, uint64_t address)
{
	GArray *spans = scope_at(map, unit)->spans;
	Dwarf_Die full;

	if (!spans) {
		spans = scope_at(map, unit)->spans = g_array_new(false, false, sizeof(struct span));
		if (debug_info_full_unit(map->info, &scope_at(map, unit)->die, &full)) {
			scope_at(map, unit)->is_cplusplus = is_cplusplus(&full);
			add_descendants(map, full, NO_SCOPE, DW_TAG_subprogram, spans);
		}
		g_array_sort(spans, compare_starts);
	}
	return first_owner(spans, address);
}

static uint32_t find_innermost(struct source_map *map, uint32_t function, uint64_t address)
{
	GArray *spans = scope_at(map, function)->spans;

	if (!spans) {
		spans = scope_at(map, function)->spans =
			g_array_new(false, false, sizeof(struct span));
		add_descendants(map, scope_at(map, function)->die, function,
				DW_TAG_inlined_subroutine, spans);
	}
	/* The spans are in pre-order, so the last match is the innermost. */
	for (guint i = spans->len; i-- > 0;) {
		if (address >= span_at(spans, i)->start && address < span_at(spans, i)->end)
			return span_at(spans, i)->owner;
	}
	return function;
}

static struct profile_line line_at(struct source_map *map, uint32_t unit_id, uint32_t function,
				   uint64_t address)
{
	struct scope *unit = scope_at(map, unit_id);
	const struct line_row *row;
	Dwarf_Addr entry = address;
	Dwarf_Files *files;
	int declared_line = 0;

	if (!unit->lines)
		unit->lines = debug_info_lines(map->info, &unit->die);
	if (function != NO_SCOPE) {
		entry = debug_info_entry(map->info, &scope_at(map, function)->die, address);
		dwarf_decl_line(&scope_at(map, function)->die, &declared_line);
	}
	row = line_table_find(unit->lines, address, entry, (uint32_t)declared_line);
	if (!row || dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
		return (struct profile_line){ 0 };
	return (struct profile_line){ .file = dwarf_filesrc(files, row->file, NULL, NULL),
				      .number = row->line };
}

static struct profile_line line_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
	struct profile_line line = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word value;

	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &value) == 0)
		line.number = (uint32_t)value;
	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &value) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		line.file = dwarf_filesrc(files, value, NULL, NULL);
	return line;
}

const char *source_map_directory(struct source_map *map, uint64_t address)
{
	uint32_t unit = first_owner(map->units, address);

	return unit == NO_SCOPE
		       ? NULL
		       : debug_info_text(map->info, &scope_at(map, unit)->die, DW_AT_comp_dir);
}

void source_map_find(struct source_map *map, uint64_t address, GArray *lines)
{
	uint32_t unit = first_owner(map->units, address);
	uint32_t id = unit == NO_SCOPE ? NO_SCOPE : find_function(map, unit, address);
	struct profile_line line = { 0 };

	if (unit != NO_SCOPE && map->with_lines)
		line = line_at(map, unit, id, address);
	if (id == NO_SCOPE) {
		g_array_append_val(lines, line);
		return;
	}
	for (id = find_innermost(map, id, address); id != NO_SCOPE;
	     id = scope_at(map, id)->parent) {
		line.function = die_name(map->names, &scope_at(map, id)->die,
					 scope_at(map, unit)->is_cplusplus);
		g_array_append_val(lines, line);
		if (map->with_lines)
			line = line_of_call(&scope_at(map, unit)->die, &scope_at(map, id)->die);
	}
}
