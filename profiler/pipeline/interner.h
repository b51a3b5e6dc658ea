/* Turns runs of addresses into the profile's stacks, and has each new address named. */
#pragma once

#include "profiler/jit/jits.h"
#include "profiler/names/namer.h"
#include "profiler/pipeline/binaries.h"
#include "profiler/pipeline/processes.h"
#include "report/model/profile.h"

struct interner;

struct interner *interner_new(struct profile *profile, struct binaries *binaries,
			      struct namer *namer, struct jits *jits);
void interner_free(struct interner *interner);

/* The stack of `frames`, innermost first, under `callers`. A NULL process is the kernel's. */
uint32_t interner_push(struct interner *interner, uint32_t callers, const struct process *process,
		       uint64_t time, const uint64_t *frames, size_t count);
