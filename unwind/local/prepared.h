/*
 * Rules for the code that .eh_frame_hdr does not list. Finding them allocates, so it is done ahead,
 * and a signal handler only searches the result.
 */
#pragma once

#include "unwind/local/objects.h"
#include "unwind/space/space.h"

struct prepared_object;

/* Works zeroed. It only grows, since a handler may be reading it at any time. */
struct prepared_rules {
	struct prepared_object *_Atomic objects;
	struct rule_set rules;
};

/* Covers the objects that have been loaded since the last call. The space supplies their images. */
void prepared_rules_update(struct prepared_rules *prepared, const struct unspool_space *space);
/* Safe in a signal handler. */
bool prepared_rules_find(const struct prepared_rules *prepared, const struct own_object *object,
			 uint64_t address, struct rule *ret);
void prepared_rules_clear(struct prepared_rules *prepared);
