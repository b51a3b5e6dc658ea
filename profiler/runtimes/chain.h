/* The frames of an interpreter's chain, as they were read from its copy. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "profiler/events/chain_copy.h"

#define UNKNOWN_FUNCTION "[unknown]"

enum chain_fault {
	CHAIN_WHOLE,
	/* It makes no sense, or does not fit the native stack. None of it is shown. */
	CHAIN_TORN,
	/* Only its innermost frames are shown. */
	CHAIN_TOO_DEEP,
	CHAIN_NOT_COPIED,
	/* A virtual thread's older frames wait there. The remark stands in their place. */
	CHAIN_IN_HEAP,
	CHAIN_FAULT_COUNT,
};

struct language_frame {
	/* The function's name and then its file, each ending in a NUL, in the chain's `text`. */
	uint32_t text_start;
	uint32_t line;
	/* It is the outermost frame of a run. */
	bool ends_run;
	/* With `ends_run`: an address in the evaluator's frame on the native stack, or 0. */
	uint64_t anchor;
	/* For a function that is written in C, its address. Otherwise 0. */
	uint64_t native_function;
	/* Set by merge.h: the index of the native frame that it is shown under. */
	uint32_t host;
};

struct chain {
	/* Innermost first. */
	GArray *frames;
	GString *text;
	/* Where the text of the next frame begins. */
	size_t next_text;
	/* An address in the evaluator, if the chain gave one away. */
	uint64_t evaluator;
	/* How many calls of the evaluator are known to have no frames left. */
	uint32_t empty_runs;
	/* The innermost run made no sense, and is left out as if the evaluator were still linking
	 * it in. */
	bool lacks_first_run;
};

/* Brent's algorithm. A zeroed one is ready. */
struct cycle_finder {
	uint64_t marked;
	size_t steps;
};

/* Call it for each link of a list. Returns true once the list has come round. */
static inline bool has_cycled(struct cycle_finder *finder, uint64_t link)
{
	if (link == finder->marked)
		return true;
	finder->steps++;
	if (!(finder->steps & (finder->steps - 1)))
		finder->marked = link;
	return false;
}

#define chain_frame(chain, index) (&g_array_index((chain)->frames, struct language_frame, index))

void chain_init(struct chain *chain);
void chain_clear(struct chain *chain);
void chain_empty(struct chain *chain);

/* To add a frame: append its name, end that, append its file, and call chain_add_frame. */

/* Text ends at its first NUL. */
void chain_append(struct chain *chain, const char *text, size_t size);
/* An empty name becomes UNKNOWN_FUNCTION. */
void chain_end_name(struct chain *chain);
/* Drops what was appended for the next frame. */
void chain_discard_text(struct chain *chain);
/* Returns false, and adds nothing, if the chain is full. */
bool chain_add_frame(struct chain *chain, uint32_t line, uint64_t native_function);
/* The latest frame is the outermost of its run, unless that has no frames. */
void chain_end_run(struct chain *chain, uint64_t anchor);

/* Such as "language frames torn". */
const char *chain_fault_text(enum chain_fault fault);
