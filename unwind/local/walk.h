/* The calling thread's whole stack. Safe in a signal handler. */
#pragma once

#include "unwind/local/target.h"

struct own_stack {
	uint64_t *frames;
	size_t room;
	/* Callers are given as return addresses, and not as addresses inside their calls. */
	bool has_return_addresses;

	size_t count;
	enum unspool_stop stop;
	size_t misses;
};

/* The registers at one instruction of a function that has not returned. */
struct own_registers {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	/* The other callee-saved ones, by rising number. */
	uint64_t others[10];
};

/* The pc that it gives follows a call, as a return address does. */
__attribute__((visibility("hidden"))) void own_registers_take(struct own_registers *ret);
void own_frame_from_registers(struct direct_frame *frame, const struct own_registers *registers);

/*
 * From the caller of the function that took the registers. They are volatile so that each is loaded
 * alone: a wider load would wait for the stores to finish.
 */
void own_walk_callers(struct own_process *process, const volatile struct own_registers *registers,
		      struct own_stack *stack);
/* From the instruction that a signal interrupted. */
void own_walk_context(struct own_process *process, const ucontext_t *context,
		      struct own_stack *stack);
