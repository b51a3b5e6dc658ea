/* The images of a process that the caller traces. */
#pragma once

#include <sys/types.h>

#include "unwind/space/space.h"

/* What _UPT_create returns. */
struct tracee {
	pid_t pid;
	/* Its mappings are found on demand. */
	struct unspool_space *space;
	/* That of libunwind's address space when `space` was last emptied. */
	uint64_t generation;
};

/* NULL if memory ran out. */
struct tracee *tracee_create(pid_t pid);
void tracee_destroy(struct tracee *tracee);
/* NULL if no image holds the address. A new `generation` forgets the mappings. */
const struct mapping *tracee_mapping(struct tracee *tracee, uint64_t generation, uint64_t address);
