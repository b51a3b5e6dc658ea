/* Where in one function its samples lie: by source line, and by address. */
#pragma once

#include "report/model/profile.h"

/*
 * `self` is the weight of the stacks that end in the function's code, which includes what is
 * inlined there. For a language's function, it includes the native code that it calls. `total` adds
 * its callees.
 */
struct weights {
	uint64_t self;
	uint64_t total;
};

struct spot {
	struct weights weights;
	/* A location that has it, and which of that one's lines is the function's. */
	uint32_t location;
	uint32_t depth;
	/* For a line, the names of the functions that are inlined there, or NULL. */
	GPtrArray *inlined;
};

struct hot_spots {
	struct weights weights;
	/* Of struct spot, hottest first. A language's function has no addresses. */
	GArray *lines;
	GArray *addresses;
};

#define spot_at(spots, index) (&g_array_index(spots, struct spot, index))

/* `names` is from find_function_names. */
struct hot_spots hot_spots_find(const struct profile *profile, GHashTable *names);
void hot_spots_clear(struct hot_spots *spots);
const struct profile_line *spot_line(const struct profile *profile, const struct spot *spot);
/* Negative if the first is hotter. */
int compare_weights(gconstpointer a, gconstpointer b);
