/* Programs whose allocations cannot be seen, or not all of them. */
#pragma once

#include <stdbool.h>

struct obstacle {
	/* What follows the program's name in a sentence, with any advice. NULL if there is none. */
	const char *reason;
	/* Some of its allocations may be seen all the same. */
	bool is_partial;
};

struct obstacle obstacle_to_preloading(const char *path);
struct obstacle obstacle_to_probing(const char *path);
