/* The types of value that a profile's samples have, and which of them its views show. */
#pragma once

#include "report/model/profile.h"

/* Under --wall and --off-cpu. */
#define VALUE_RUNNING "running"
#define VALUE_WAITING "waiting"

/* Gives the id of the type with this name and unit, which is added if new. False if there is no
 * room. */
bool profile_add_value(struct profile *profile, const struct value_type *type, uint32_t *ret);
/* The id of the first type with this name, or else 0. */
uint32_t profile_find_value(const struct profile *profile, const char *name);
/* A profile that lists no types has one, which its event names. */
guint profile_value_count(const struct profile *profile);
struct value_type profile_value_at(const struct profile *profile, uint32_t id);

/* Shows the named value alone. The error lists the names there are. `source` is for that message.
 */
bool profile_select_value(struct profile *profile, const char *name, const char *source,
			  GError **error);
/* Whether the two show the same thing, as far as they say. */
bool profiles_count_alike(const struct profile *a, const struct profile *b);
