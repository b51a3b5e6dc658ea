#include "report/tables/function_search.h"

#include <string.h>

#include "report/tables/table.h"

#define MOST_SUGGESTED 6

enum match { MATCH_NONE, MATCH_PART, MATCH_UNQUALIFIED, MATCH_QUALIFIED };

/* Whether `rest` only adds parameters, template arguments, or the suffix of a clone. */
static bool ends_name(const char *rest)
{
	static const char *const clones[] = { ".cold",	".part.",     ".constprop.", ".isra.",
					      ".llvm.", ".lto_priv.", " [clone ",    "[abi:" };

	for (size_t i = 0; i < G_N_ELEMENTS(clones); i++) {
		if (g_str_has_prefix(rest, clones[i]))
			return true;
	}
	/* A lambda or a member has the name as its scope. */
	return !rest[0] || (strchr("(<", rest[0]) && !strstr(rest, ")::") &&
			    (rest[0] == '(' || !strstr(rest, ">::") ||
			     strchr(rest, '(') < strstr(rest, ">::")));
}

static enum match match_name(const char *name, const char *wanted)
{
	enum match best = MATCH_NONE;

	for (const char *at = name; (at = strstr(at, wanted)); at++) {
		bool is_whole = ends_name(at + strlen(wanted));

		if (is_whole && at == name)
			return MATCH_QUALIFIED;
		best = MAX(best,
			   is_whole && strchr(":.#/ ", at[-1]) ? MATCH_UNQUALIFIED : MATCH_PART);
	}
	return best;
}

static void suggest(const struct profile *profile, const char *wanted, enum match match,
		    GError **error)
{
	g_autoptr(Table) table =
		table_new(profile, &(struct view_options){ .frames = FRAMES_ALL },
			  &(struct table_options){ match ? ORDER_BY_TOTAL : ORDER_BY_SELF });
	g_autoptr(GString) list = g_string_new(NULL);

	for (guint i = 0, count = 0; i < table->rows->len && count < MOST_SUGGESTED; i++) {
		const char *name =
			tree_label(table->tree, function_row(table->rows, i)->label)->text;

		if (match_name(name, wanted) == match)
			g_string_append_printf(list, "%s'%s'", count++ ? ", " : "", name);
	}
	if (match == MATCH_UNQUALIFIED)
		g_set_error(error, PROFILE_ERROR, 0,
			    "'%s' could be several functions. Give one of: %s", wanted, list->str);
	else
		g_set_error(error, PROFILE_ERROR, 0, "no sample has a function '%s'%s%s", wanted,
			    !list->len ? ""
			    : match    ? ". These are like it: "
				       : ". The hottest are: ",
			    list->str);
}

/* For each location, whether a shown sample has it. Free it with g_free. */
static bool *find_sampled(const struct profile *profile)
{
	g_autofree bool *stacks = g_new0(bool, profile->stacks->len);
	bool *locations = g_new0(bool, profile->locations->len);

	for (guint i = 0; i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);

		stacks[total->stack] |= total->weight && profile_shows(profile, total->value);
	}
	for (guint id = profile->stacks->len - 1; id > EMPTY_STACK; id--) {
		stacks[profile_stack(profile, id)->callers] |= stacks[id];
		locations[profile_stack(profile, id)->location] |= stacks[id];
	}
	return locations;
}

/* Whether they all have the same text before `wanted`. */
static bool share_scope(GHashTable *names, const char *wanted)
{
	g_autofree const char **list = (const char **)g_hash_table_get_keys_as_array(names, NULL);
	size_t length = (size_t)(strstr(list[0], wanted) - list[0]) + strlen(wanted);

	for (size_t i = 1; list[i]; i++) {
		if (strncmp(list[i], list[0], length) != 0)
			return false;
	}
	return true;
}

GHashTable *find_function_names(const struct profile *profile, const char *wanted, GError **error)
{
	g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL),
			      seen = g_hash_table_new(pair_hash, NULL);
	g_autofree bool *is_sampled = find_sampled(profile);
	enum match best = MATCH_NONE;

	for (guint id = 0; id < profile->locations->len; id++) {
		const struct profile_location *location = profile_location(profile, id);

		for (uint32_t i = 0; is_sampled[id] && i < location->line_count; i++) {
			gpointer name =
				(gpointer)profile_line(profile, location->first_line + i)->function;
			enum match match = g_hash_table_add(seen, name) ? match_name(name, wanted)
									: MATCH_NONE;

			if (match > best)
				g_hash_table_remove_all(names);
			best = MAX(best, match);
			if (match && match == best)
				g_hash_table_add(names, name);
		}
	}
	if (best == MATCH_QUALIFIED || (best == MATCH_UNQUALIFIED && share_scope(names, wanted)))
		return g_steal_pointer(&names);
	suggest(profile, wanted, best, error);
	return NULL;
}
