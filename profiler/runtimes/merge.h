/* Finds the place of each frame of a chain in the native stack. */
#pragma once

#include "profiler/runtimes/evaluator.h"
#include "profiler/runtimes/interpreter.h"

struct native_stack {
	const struct unspool_snapshot *snapshot;
	const struct unspool_stack *stack;
	enum unspool_method method;
	/* The interpreter in the stack's process. */
	const struct binary *binary;
	const struct interpreter_build *build;
	const struct evaluator *evaluator;
	uint64_t bias;
};

/*
 * Sets each frame's `host`, which is the number of native frames for one whose place the walk did
 * not reach. `fault` is the chain's own. Returns the fault of the two together, and empties a chain
 * that must not be shown.
 */
enum chain_fault merge_chain(struct chain *chain, enum chain_fault fault,
			     const struct native_stack *native);
