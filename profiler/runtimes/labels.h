/*
 * What the frames of one virtual machine run. A walk puts a label's number beside a frame's
 * address. Labels hold only text, so they outlive the code that they describe.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "unwind/unspool.h"

enum {
	/* The frame runs a function of the language, but which one is in doubt. */
	LABEL_UNKNOWN = 1,
	/* The frame stands for others, which wait in the heap. */
	LABEL_GAP,
};

/* The most functions that are inlined into each other. */
#define MAX_INLINE_DEPTH 256

/* Its strings are from labels_text, or static. */
struct label {
	/* What the machine calls this kind of code. It names the native frame. */
	const char *code;
	/* NULL for code that runs no function of the language. */
	const char *function;
	const char *file;
	uint32_t line;
	/* The label of the function that this one is inlined into, or 0. */
	uint32_t outer;
};

struct labels;

struct labels *labels_new(void);
void labels_free(struct labels *labels);
/* The one copy of that text. */
const char *labels_text(struct labels *labels, const char *text);
/* Equal labels get one number. Past the limit on memory, new ones get LABEL_UNKNOWN. */
uint32_t labels_add(struct labels *labels, const struct label *label);
/* That of LABEL_UNKNOWN, for a number that was never given out. */
const struct label *labels_get(const struct labels *labels, uint32_t number);
/* The functions that both lie in, at the lines of `second`. They share the outermost one. */
uint32_t labels_common_part(struct labels *labels, uint32_t first, uint32_t second);

/* The label's number if this entry of a stack is one, and otherwise 0. */
static inline uint32_t label_of_entry(uint64_t entry)
{
	return entry - UNSPOOL_LABEL_BASE <= UINT32_MAX ? (uint32_t)entry : 0;
}
