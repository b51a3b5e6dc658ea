#include "report/model/values.h"

#include <string.h>

bool profile_add_value(struct profile *profile, const struct value_type *given, uint32_t *ret)
{
	struct value_type type = *given;

	type.name = profile_string(profile, given->name);
	for (*ret = 0; *ret < profile->values->len; ++*ret) {
		const struct value_type *known = profile_value(profile, *ret);

		if (known->name == type.name && known->unit == type.unit)
			return true;
	}
	if (*ret == MAX_VALUE_TYPES)
		return false;
	g_array_append_val(profile->values, type);
	return true;
}

uint32_t profile_find_value(const struct profile *profile, const char *name)
{
	for (guint id = 0; id < profile->values->len; id++) {
		if (strcmp(profile_value(profile, id)->name, name) == 0)
			return id;
	}
	return 0;
}

guint profile_value_count(const struct profile *profile)
{
	return MAX(profile->values->len, 1);
}

struct value_type profile_value_at(const struct profile *profile, uint32_t id)
{
	if (profile->values->len)
		return *profile_value(profile, id);
	return (struct value_type){ profile->event, profile->unit, profile->period_ns, true };
}

static void show_only(struct profile *profile, uint32_t shown)
{
	const struct value_type *type = profile_value(profile, shown);

	profile->event = type->name;
	profile->unit = type->unit;
	profile->period_ns = type->period_ns;
	for (guint id = 0; id < profile->values->len; id++)
		profile_value(profile, id)->is_shown = id == shown;
	profile->hidden_weight += profile->total_weight;
	profile->total_weight = 0;
	for (guint i = 0; i < profile->totals->len; i++) {
		if (profile_total(profile, i)->value == shown)
			profile->total_weight += profile_total(profile, i)->weight;
	}
	profile->hidden_weight -= profile->total_weight;
}

void profile_add_heap_values(struct profile *profile, uint64_t period_bytes)
{
	static const char *const names[HEAP_VALUE_COUNT] = { "alloc_objects", "alloc_space",
							     "inuse_objects", "inuse_space" };
	uint32_t id;

	for (enum heap_value value = 0; value < HEAP_VALUE_COUNT; value++) {
		bool is_space = value == ALLOC_SPACE || value == INUSE_SPACE;

		profile_add_value(profile,
				  &(struct value_type){ names[value],
							is_space ? UNIT_BYTES : UNIT_OBJECTS,
							.is_level = value >= INUSE_OBJECTS },
				  &id);
	}
	profile->period_bytes = period_bytes;
	show_only(profile, ALLOC_SPACE);
}

bool value_is_span(const struct value_type *type)
{
	return type->unit == UNIT_MICROSECONDS && strcmp(type->name, VALUE_RUNNING) != 0;
}

bool value_is_wait(const struct value_type *type)
{
	return value_is_span(type) && strcmp(type->name, "wall") != 0;
}

bool profile_select_value(struct profile *profile, const char *name, const char *source,
			  GError **error)
{
	g_autoptr(GString) names = g_string_new(NULL);

	if (name[0] && strcmp(name, profile->event) == 0)
		return true;
	for (guint id = 0; id < profile_value_count(profile); id++) {
		const char *known = profile_value_at(profile, id).name;

		if (!known[0])
			continue;
		if (strcmp(known, name) == 0) {
			show_only(profile, id);
			return true;
		}
		g_string_append_printf(names, "%s%s", names->len ? ", " : "", known);
	}
	g_set_error(error, PROFILE_ERROR, 0, "%s has no value '%s'. %s%s", source, name,
		    names->len ? "It has: " : "It does not say what it counts", names->str);
	return false;
}

char *profile_list_hidden_values(const struct profile *profile)
{
	GString *names = g_string_new(NULL);

	for (guint id = 0; id < profile->values->len; id++) {
		if (!profile_value(profile, id)->is_shown)
			g_string_append_printf(names, "%s%s", names->len ? ", " : "",
					       profile_value(profile, id)->name);
	}
	return g_string_free(names, false);
}

static bool counts_clock_ticks(const struct profile *profile)
{
	return profile->unit == UNIT_SAMPLES && profile->period_ns;
}

/* --off-cpu shows the same waits as --wall --value waiting. */
static const char *canonical_event(const struct profile *profile)
{
	return strcmp(profile->event, "off-cpu") == 0 ? VALUE_WAITING : profile->event;
}

/*
 * Strips perf's modifiers, such as the ":u" of "cycles:u", which do not change what is counted. In
 * a tracepoint such as "sched:sched_switch", the part after the colon is kept.
 */
static size_t length_without_modifiers(const char *event)
{
	const char *colon = strrchr(event, ':');

	return colon && !colon[1 + strspn(colon + 1, "ukhIGHpPSDWeb")] ? (size_t)(colon - event)
								       : strlen(event);
}

bool profiles_count_alike(const struct profile *a, const struct profile *b)
{
	const char *left = canonical_event(a), *right = canonical_event(b);
	size_t length = length_without_modifiers(left);

	return !left[0] || !right[0] || (counts_clock_ticks(a) && counts_clock_ticks(b)) ||
	       (length == length_without_modifiers(right) && strncmp(left, right, length) == 0);
}
