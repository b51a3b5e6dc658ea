/* Prints the stacks of `unspool stack`: equal ones once, with who waits for whose mutex. */
#pragma once

#include <jansson.h>

#include "profiler/stack/mutexes.h"
#include "report/model/frames.h"

struct kept_thread {
	int tid;
	uint32_t stack;
	/* Of its native frames, innermost first. */
	uint64_t *addresses;
	uint32_t count;
	const char *name;
	struct mutex_wait wait;
};

struct listing_style {
	enum frames_view view;
	/* If not NULL, nothing is printed, and this object's "threads" and "deadlocks" are added
	 * to. */
	json_t *json;
};

struct listing {
	int pid;
	const struct profile *profile;
	/* Of struct kept_thread. */
	const GArray *threads;
	const struct listing_style *style;
	int address_digits;
	bool shows_inlines;
};

void listing_print(const struct listing *listing);
