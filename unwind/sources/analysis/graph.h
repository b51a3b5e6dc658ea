/* The control-flow graph: an object's instructions, decoded as the analysis reaches them. */
#pragma once

#include "unwind/sources/analysis/bounds.h"
#include "unwind/sources/analysis/code_map.h"
#include "unwind/sources/analysis/state.h"
#include "unwind/sources/cfi/landing_pads.h"

struct node {
	uint64_t address;
	struct instruction instruction;
	/* False if the bytes are no instruction. */
	bool is_valid;
	/*
	 * The base for a stack pointer that this instruction makes unknown (see BASE_ANCHOR).
	 * `anchor` + 1 is the base for one that differs between the paths that join here.
	 */
	int32_t anchor;
	struct code_range range;
	/* The instruction after this one, once it has been looked up. */
	struct node *next;
	/*
	 * For a call: its landing pad or 0, and the bytes of arguments that are popped on the way
	 * there.
	 */
	uint64_t landing_pad;
	uint32_t args_size;

	/* An accepted pass has set `depth` and `rule`. Later passes stop here. */
	bool is_settled;
	int32_t depth;
	const struct rule *rule;

	/* The number of the last pass that found this call not to return. */
	uint32_t noreturn_pass;
	/* The number of the last attempt that came here. `visit` is valid only in that attempt. */
	uint32_t attempt;
	struct node_visit {
		/* The state on entry, if a basic block begins here. */
		struct state *state;
		/* The first instruction of the block that runs through this one. */
		struct node *block;
		/* The only predecessor so far. */
		struct node *source;
		/* The call that returns to this instruction, perhaps through padding. */
		struct node *call_before;
		/* It has several predecessors, so their states are merged. */
		bool is_join;
		/* How often its one predecessor has given it another state. */
		uint8_t replacements;
		bool is_queued;
		/* For a call: some state has been carried past it. */
		bool has_returned;
	} visit;
};

struct graph {
	struct analyser *analyser;
	const struct unspool_arch *arch;
	/* Where the rules of settled nodes are interned. */
	struct rule_set *rules;
	enum code_map_kind map_kind;
	struct map nodes;
	/* The last range that was looked up, and its landing pads. */
	struct code_range range;
	struct landing_pads pads;
	bool out_of_memory;
};

void graph_clear(struct graph *graph);
/* NULL outside the object's code, and when the graph is full. */
struct node *graph_node(struct graph *graph, uint64_t address);
struct node *graph_next(struct graph *graph, struct node *node);
bool graph_is_settled(const struct graph *graph, uint64_t address);

/* Whether a symbol or a call says that a function begins at `address`. */
bool graph_is_entry(struct graph *graph, uint64_t address);
/* Whether some other range jumps to `address`. */
bool graph_is_cross_jump_target(struct graph *graph, uint64_t address);
/* Whether the code at `address` reaches a return soon and without a call, if no branch is taken. */
bool graph_returns_soon(struct graph *graph, uint64_t address);
/* Reads the target of entry `index` of a jump table. False if that is not in the object's code. */
bool graph_table_target(struct graph *graph, struct value table, size_t index, uint64_t *ret);
