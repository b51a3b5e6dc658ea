/* Interns arrays of frame addresses as the profile's stack ids, and has each new address named. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/names/namer.h"
#include "profiler/processes/processes.h"
#include "profiler/runtimes/chain.h"
#include "profiler/runtimes/runtimes.h"
#include "report/model/profile.h"

struct interner;

struct interner *interner_new(struct profile *profile, struct binaries *binaries,
			      struct namer *namer, struct runtimes *runtimes);
void interner_free(struct interner *interner);
/* Call it before `binary` is freed. */
void interner_forget(struct interner *interner, const struct binary *binary);

/*
 * Returns the id of the stack that has `frames`, innermost first, called from the stack `callers`.
 * `process` is NULL for kernel frames. `time` picks among JIT functions that shared an address.
 */
uint32_t interner_push(struct interner *interner, uint32_t callers, const struct process *process,
		       uint64_t time, const uint64_t *frames, size_t count);
/* The same for a walk's frames, with those of the process's chain in their places among them. */
uint32_t interner_push_merged(struct interner *interner, uint32_t callers,
			      const struct process *process, uint64_t time,
			      const struct unspool_stack *stack, const struct chain *chain);
