/*
 * g++ gives no linkage name to a function that is local to its file and only ever inlined. Its
 * plain name, such as "operator()", says little, so the DIEs around its declaration supply the
 * scopes.
 */
#include "profiler/names/die_names.h"

#include <dwarf.h>

#include "profiler/base/by_address.h"
#include "profiler/names/demangle.h"

/* Bounds on damaged DWARF, in which references can form a circle. */
#define MAX_REFERENCES 16
#define MAX_SCOPES 64

struct child {
	uint64_t offset;
	Dwarf_Die die;
};

struct die_names {
	const struct debug_info *info;
	/* By a declaration's bytes. */
	GHashTable *qualified;
	/* From a DIE's bytes to its children, in order. DWARF has no link to a parent. */
	GHashTable *children;
};

struct die_names *die_names_new(const struct debug_info *info)
{
	struct die_names names = { info, g_hash_table_new_full(NULL, NULL, NULL, g_free),
				   g_hash_table_new_full(NULL, NULL, NULL,
							 (GDestroyNotify)g_array_unref) };

	return g_memdup2(&names, sizeof(names));
}

void die_names_free(struct die_names *names)
{
	g_hash_table_unref(names->qualified);
	g_hash_table_unref(names->children);
	g_free(names);
}

struct declaration {
	Dwarf_Die die;
	const char *linkage_name;
	const char *name;
};

/* Follows an instance to its abstract origin, and a definition to its declaration. */
static struct declaration find_declaration(const struct die_names *names, Dwarf_Die die)
{
	struct declaration found = { 0 };
	int left = MAX_REFERENCES;

	do {
		found.die = die;
		found.linkage_name =
			debug_info_text(names->info, &die, DW_AT_linkage_name)
				?: debug_info_text(names->info, &die, DW_AT_MIPS_linkage_name);
		found.name = found.name ?: debug_info_text(names->info, &die, DW_AT_name);
	} while (!found.linkage_name && left-- > 0 &&
		 (debug_info_follow(names->info, &found.die, DW_AT_abstract_origin, &die) ||
		  debug_info_follow(names->info, &found.die, DW_AT_specification, &die)));
	return found;
}

/* The child of `parent` that is the DIE at `offset`, or has it among its descendants. */
static bool child_towards(struct die_names *names, Dwarf_Die *parent, uint64_t offset,
			  Dwarf_Die *ret)
{
	GArray *children = g_hash_table_lookup(names->children, parent->addr);
	struct child child;
	guint after;

	if (!children) {
		children = g_array_new(false, false, sizeof(child));
		g_hash_table_insert(names->children, parent->addr, children);
		for (int end = dwarf_child(parent, &child.die); !end;
		     end = dwarf_siblingof(&child.die, &child.die)) {
			child.offset = dwarf_dieoffset(&child.die);
			g_array_append_val(children, child);
		}
	}
	after = count_starting_by(children, offset);
	if (after)
		*ret = g_array_index(children, struct child, after - 1).die;
	return after;
}

/* A closure's class has no name. Its place in the source tells it from others in the same function.
 */
static void append_unnamed_class(const struct die_names *names, GString *name, Dwarf_Die *class,
				 Dwarf_Die *member)
{
	const char *member_name = debug_info_text(names->info, member, DW_AT_name);
	int line = 0, column = 0;

	if (dwarf_decl_line(class, &line) != 0)
		dwarf_decl_line(member, &line);
	if (dwarf_decl_column(class, &column) != 0)
		dwarf_decl_column(member, &column);
	g_string_append_printf(
		name, "{%s:%d:%d}::",
		member_name && g_str_has_prefix(member_name, "operator()") ? "lambda" : "unnamed",
		line, column);
}

static const char *qualify(struct die_names *names, const struct declaration *function, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): MAX_REFERENCES bounds it. */
static void append_scope(struct die_names *names, GString *name, Dwarf_Die *scope,
			 Dwarf_Die *member, int depth)
{
	struct declaration declared = find_declaration(names, *scope);
	g_autofree char *demangled = NULL;

	switch (dwarf_tag(scope)) {
	case DW_TAG_namespace:
		g_string_append_printf(name, "%s::", declared.name ?: "(anonymous namespace)");
		break;
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		if (declared.name && !g_str_has_prefix(declared.name, "<lambda"))
			g_string_append_printf(name, "%s::", declared.name);
		else
			append_unnamed_class(names, name, scope, member);
		break;
	case DW_TAG_subprogram:
		if (declared.linkage_name)
			g_string_printf(name, "%s::", demangled = demangle(declared.linkage_name));
		else if (declared.name)
			g_string_printf(name, "%s::", qualify(names, &declared, depth + 1));
		break;
	default:
		break;
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_REFERENCES bounds it. */
static const char *qualify(struct die_names *names, const struct declaration *function, int depth)
{
	Dwarf_Die die = function->die, scope, inner;
	char *known = g_hash_table_lookup(names->qualified, die.addr);
	uint64_t offset = dwarf_dieoffset(&die);
	GString *name;

	if (known || depth == MAX_REFERENCES || !dwarf_diecu(&die, &scope, NULL, NULL))
		return known ?: function->name;
	name = g_string_new(NULL);
	for (int count = 0; count < MAX_SCOPES && scope.addr != die.addr &&
			    child_towards(names, &scope, offset, &inner);
	     count++, scope = inner)
		append_scope(names, name, &scope, &inner, depth);
	known = g_string_free(g_string_append(name, function->name), false);
	g_hash_table_insert(names->qualified, die.addr, known);
	return known;
}

const char *die_name(struct die_names *names, Dwarf_Die *function, bool is_cplusplus)
{
	struct declaration declared = find_declaration(names, *function);

	if (declared.linkage_name || !declared.name || !is_cplusplus)
		return declared.linkage_name ?: declared.name;
	return qualify(names, &declared, 0);
}
