/* Prints the stacks of `unspool stack`: equal ones once, with who waits for whose mutex. */
#pragma once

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

struct listing {
	const struct profile *profile;
	/* Of struct kept_thread. */
	const GArray *threads;
	enum frames_view view;
	int address_digits;
	bool shows_inlines;
};

void listing_print(const struct listing *listing);
