/* The calling process as the target of a direct walk. Safe in a signal handler. */
#pragma once

#include "unwind/base/span.h"
#include "unwind/direct/step.h"
#include "unwind/local/host.h"

struct own_object;

/* Code whose rules are cached under one salt. */
struct salted_span {
	uint64_t start;
	uint64_t size;
	uint64_t salt;
};

#define PERMANENT_OBJECTS 2
#define RECENT_OBJECTS 6

/* What all walks share. It works zeroed. */
struct own_process {
	struct brief_cache cache;
	/* Raising it forgets every cached rule. */
	_Atomic uint64_t generation;
	/* The program and the C library, which need no check for dlclose. `size` is written last.
	 */
	struct {
		_Atomic uint64_t start;
		_Atomic uint64_t size;
	} permanent[PERMANENT_OBJECTS];
	/* May be NULL. For code that .eh_frame_hdr does not list. `object` is NULL for JIT code. */
	bool (*find_other_rule)(struct own_process *process, const struct own_object *object,
				uint64_t address, struct rule *ret);
};

/* For one walk, during which the objects on its stack stay loaded. */
struct own_target {
	struct direct_target head;
	struct own_process *process;
	struct span readable;
	/* The permanent objects, and then those that this walk has checked last. */
	struct salted_span recent[RECENT_OBJECTS];
	size_t checked_count;
};

void own_target_init(struct own_target *target, struct own_process *process);
/* The frame refers to the context's registers, and does not copy them. */
void own_frame_init(struct direct_frame *frame, const ucontext_t *context, bool is_caller);
const struct salted_span *own_target_find_object(struct own_target *target, uint64_t address);

/* It lasts until the next call. Code whose rules cannot be cached has no salt and no size. */
static inline const struct salted_span *own_target_object(struct own_target *target,
							  uint64_t address)
{
	for (size_t i = 0; i < RECENT_OBJECTS; i++) {
		if (address - target->recent[i].start < target->recent[i].size)
			return &target->recent[i];
	}
	return own_target_find_object(target, address);
}
