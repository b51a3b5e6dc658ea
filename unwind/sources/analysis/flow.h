/*
 * One data-flow pass. It starts from a seed, which is a state at one address, and carries that
 * along every edge until it reaches a fixed point.
 *
 * A pass changes nothing until it is accepted, so a seed can be a guess: the evidence tells how
 * well the code agreed with it. Accepting a pass settles the instructions that it reached. They get
 * their rules, and later passes stop at them.
 *
 * Calls are assumed to return until the code after one makes no sense. That call is then marked as
 * noreturn, and the pass makes another attempt from its seed.
 */
#pragma once

#include "unwind/sources/analysis/graph.h"

/* What a pass saw for and against its seed. */
struct evidence {
	/*
	 * Frameless returns with every callee-saved register restored, and edges into settled code
	 * at the depth that it already has. A wrong seed is unlikely to give either.
	 */
	unsigned proofs;
	/* All return instructions. */
	unsigned returns;
	/* Frameless jumps out of the function. */
	unsigned tail_calls;
	/* All jumps to other functions, and to unknown targets. */
	unsigned exits;
	/* Indirect jumps with the frame still there, as in a switch. */
	unsigned jumps_in_frame;
	/* Calls with the stack aligned as the ABI requires, or at an unknown depth. */
	unsigned aligned_calls;
	unsigned misaligned_calls;
	/* Those of them made from a frame record in code without tables, as V8's builtins do. */
	unsigned loose_calls;
	bool meets_settled_code;
	/* The code cannot run from this seed. */
	bool is_contradicted;
	/* If a path popped past the CFA: how far sp rose above its value at entry. */
	int32_t overpopped;
};

/*
 * A state to try as the seed for code that no known edge leads to, such as a case of a switch whose
 * jump table was not understood.
 */
struct candidate_seed {
	struct state state;
	/*
	 * It is the state at an indirect jump with unknown targets. Otherwise it is the state at
	 * the function's calls, which is usually that of its whole body.
	 */
	bool is_from_jump;
};

#define MAX_CANDIDATE_SEEDS 6
#define MAX_UNSIZED_TABLES 64

/* A jump table whose length is unknown, as no bounds check was seen, and the depth at its jump. */
struct unsized_table {
	struct value table;
	int32_t depth;
};

/* A call, and the first instruction after the padding that follows it. */
struct padded_call {
	struct node *call;
	struct node *after;
};

struct flow {
	struct graph graph;
	/* The range that rules are wanted for. */
	struct code_range wanted;
	uint64_t steps_left;

	/* Filled in by accepted passes. The solver drops the candidates at each new function. */
	struct candidate_seed candidates[MAX_CANDIDATE_SEEDS];
	size_t candidate_count;
	/* Targets of jumps that look like tail calls, and so probably begin functions. */
	VECTOR(uint64_t) tail_callees;
	VECTOR(struct unsized_table) unsized_tables;

	/* The pass under way. */
	uint64_t seed;
	const struct state *seed_state;
	/* Serial numbers. Nodes are stamped with them, so none needs a reset between passes. */
	uint32_t pass;
	uint32_t attempt;
	bool is_guess;
	bool must_restart;
	/* flow_accept is running each block once more, with its final state. */
	bool is_settling;
	struct evidence evidence;
	VECTOR(struct node *) blocks;
	VECTOR(struct node *) queue;
	/* Calls in unbounded code after which padding leads to an aligned instruction. */
	VECTOR(struct padded_call) padded_calls;
	/* Settled instructions that the pass reached at another depth. */
	VECTOR(struct node *) depth_conflicts;
};

/*
 * Runs a pass from `address`. With `is_guess`, it ends at the first contradiction. Otherwise only
 * the contradicted path ends.
 */
struct evidence flow_run(struct flow *flow, uint64_t address, const struct state *seed,
			 bool is_guess);
/* Settles every instruction that the last pass reached, and gives it its rule. */
void flow_accept(struct flow *flow);
void flow_clear(struct flow *flow);
