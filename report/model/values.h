/* The types of value that a profile's samples have, and which of them its views show. */
#pragma once

#include "report/model/profile.h"

/* The names of the value types that --wall and --off-cpu record. */
#define VALUE_RUNNING "running"
#define VALUE_WAITING "waiting"
#define VALUE_PREEMPTED "preempted"

/* The ids of the value types that --alloc records. The order and the names are pprof's. */
enum heap_value { ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE, HEAP_VALUE_COUNT };

/* For a new profile. It shows the bytes that were allocated. */
void profile_add_heap_values(struct profile *profile, uint64_t period_bytes);
/* Whether a sample of that type stands for the time, of its weight, that ends at the sample. */
bool value_is_span(const struct value_type *type);
/* The same, but not for the first release's --wall, which did not tell waits from running time. */
bool value_is_wait(const struct value_type *type);

/* Finds or adds the type with this name and unit. False if that would pass MAX_VALUE_TYPES. */
bool profile_add_value(struct profile *profile, const struct value_type *type, uint32_t *ret);
/* The id of the first type with this name, or else 0. */
uint32_t profile_find_value(const struct profile *profile, const char *name);
/* These two also cover the implicit type of a profile that lists none, named after its event. */
guint profile_value_count(const struct profile *profile);
struct value_type profile_value_at(const struct profile *profile, uint32_t id);

/*
 * Shows the named value type, and hides the others. If there is none, the error lists the names
 * that exist, and refers to the profile as `source`.
 */
bool profile_select_value(struct profile *profile, const char *name, const char *source,
			  GError **error);
/* Their names, with commas. Free it with g_free. */
char *profile_list_hidden_values(const struct profile *profile);
/*
 * Whether two profiles measure the same event, so that they can be merged or compared. All clock
 * events count as one, and a profile with no event name (folded stacks) matches any.
 */
bool profiles_count_alike(const struct profile *a, const struct profile *b);
