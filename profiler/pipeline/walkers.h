/*
 * Walks batches on several threads, and gives them back in the order in which they came, so that
 * the profile is the same as with one. Only one thread may call these functions.
 */
#pragma once

#include "profiler/pipeline/batch.h"

struct walkers;

/* `finish` gets each batch once it is walked, during the calls below. */
struct walkers *walkers_new(enum unspool_method method,
			    void (*finish)(void *context, struct batch *batch), void *context);
/* Unfinished batches are dropped. */
void walkers_free(struct walkers *walkers);

/* The batch that is being filled. */
struct batch *walkers_open_batch(const struct walkers *walkers);
/* Sends that batch off, and opens another. It blocks while too many are under way. */
void walkers_submit(struct walkers *walkers, uint64_t code_fresh_since);
/* Finishes every batch, the open one too. */
void walkers_flush(struct walkers *walkers, uint64_t code_fresh_since);
/* The bytes of the samples in all batches. */
size_t walkers_held_bytes(const struct walkers *walkers);
