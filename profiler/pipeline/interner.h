/* Turns runs of addresses into the profile's stacks, and has each new address named. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/names/namer.h"
#include "profiler/processes/processes.h"
#include "profiler/runtimes/runtimes.h"
#include "report/model/profile.h"

struct interner;

struct interner *interner_new(struct profile *profile, struct binaries *binaries,
			      struct namer *namer, struct runtimes *runtimes);
void interner_free(struct interner *interner);
/* The binary is about to be freed. */
void interner_forget(struct interner *interner, const struct binary *binary);

/* The stack of `frames`, innermost first, under `callers`. A NULL process is the kernel's. */
uint32_t interner_push(struct interner *interner, uint32_t callers, const struct process *process,
		       uint64_t time, const uint64_t *frames, size_t count);
