/*
 * One data-flow pass: carries a state from a seed along every edge, to a fixed point.
 *
 * A pass changes nothing until it is accepted, so a seed can be a guess: the evidence tells how
 * well the code bore it out.
 */
#pragma once

#include "unwind/sources/analysis/graph.h"

struct evidence {
	/* Returns with the frame gone, and meetings with settled code at its own depth. */
	unsigned proofs;
	unsigned returns;
	/* Jumps out of the function with the frame gone. */
	unsigned tail_calls;
	/* Indirect jumps with the frame still there. */
	unsigned dispatches;
	unsigned aligned_calls;
	unsigned misaligned_calls;
	bool meets_settled_code;
	/* The code cannot run from this seed. */
	bool is_contradicted;
	/* By how many bytes some path popped past the return address. */
	int32_t overpopped;
};

/* A state in which the function may go on at a place that no edge leads to. */
struct loose_end {
	struct state state;
	/* It is that of a jump to we know not where. Otherwise it is only the body's usual state.
	 */
	bool is_jump;
};

#define MAX_LOOSE_ENDS 6
#define MAX_OPEN_TABLES 64

/* A jump through a table whose length no check gave away. */
struct open_table {
	struct value table;
	int32_t depth;
};

struct padded_call {
	struct node *call;
	struct node *after;
};

struct flow {
	struct graph graph;
	/* The range that rules are wanted for. */
	struct code_range wanted;
	uint64_t steps_left;

	/* Filled in by accepted passes. Whoever starts on another function empties them. */
	struct loose_end loose_ends[MAX_LOOSE_ENDS];
	size_t loose_end_count;
	VECTOR(uint64_t) tail_callees;
	VECTOR(struct open_table) open_tables;

	/* The pass under way. */
	uint64_t seed;
	const struct state *seed_state;
	uint32_t pass;
	uint32_t attempt;
	bool is_guess;
	bool must_restart;
	bool is_settling;
	struct evidence evidence;
	VECTOR(struct node *) blocks;
	VECTOR(struct node *) queue;
	/* Calls in unbounded code after which padding leads to an aligned instruction. */
	VECTOR(struct padded_call) padded_calls;
	/* Settled instructions that the pass reached at another depth. */
	VECTOR(struct node *) disputed;
};

/* A guess ends at its first contradiction. Any other pass goes on around it. */
struct evidence flow_run(struct flow *flow, uint64_t address, const struct state *seed,
			 bool is_guess);
/* Settles every instruction that the last pass reached, and gives it its rule. */
void flow_accept(struct flow *flow);
void flow_clear(struct flow *flow);
