/* What the steps out of every kind of HotSpot frame share. */
#pragma once

#include "profiler/runtimes/hotspot/blobs.h"

#define WORD UINT64_C(8)
/* The most that lies between a frame and its caller's: arguments, and an interpreter's locals. */
#define LARGEST_EXTENSION 65536

/* A frame that is being left. */
struct walk {
	struct hotspot *jvm;
	const struct unspool_frame *frame;
	const struct blob *blob;
	uint64_t sp;
	uint64_t fp;
	struct unspool_step *step;
};

/* Where a frame resumes. */
struct caller {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
};

static inline bool is_just_above(uint64_t address, uint64_t sp)
{
	return address - sp <= LARGEST_EXTENSION;
}

/* The blob that holds the address, if a return address can be there. Otherwise NULL. */
const struct blob *blob_returned_to(struct hotspot *jvm, uint64_t address);
/* A deoptimised frame returns to a handler. This gives the address that the handler replaced. */
uint64_t original_pc(const struct walk *walk, const struct blob *blob, const struct caller *at);

/*
 * The caller that has its return address just below `cfa`, and its rbp below that. If the snapshot
 * lacks them, its pc is 0, and the step is marked as ending there.
 */
struct caller caller_below(const struct walk *walk, uint64_t cfa);
/* Whether it is in the code cache, and its own frame makes sense. A stale word seldom does both. */
bool is_plausible(const struct walk *walk, struct caller caller);
/* Makes it the step's result. False if its pc is 0. */
bool return_to(const struct walk *walk, struct caller caller);

/* In interpreter.c. */

/* Whether an interpreted frame is at `fp`, above `sp`. */
bool is_interpreted_frame(const struct walk *walk, uint64_t sp, uint64_t fp);
uint32_t interpreted_label(const struct walk *walk, uint64_t fp, bool is_innermost);
bool leave_interpreter(const struct walk *walk);
bool leave_adapter(const struct walk *walk);
