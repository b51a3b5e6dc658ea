/*
 * The direct calls and jumps of an object, from one linear sweep of its code. Call targets show
 * where functions begin. Jumps between ranges lead from a function to the fragments that the
 * compiler split off it, such as foo.cold.
 */
#pragma once

#include "unwind/base/vector.h"

struct analyser;

/* Shorter gaps between functions are padding, or too small to hold several. */
#define SMALLEST_MAPPED_GAP 16
#define FUNCTION_ALIGNMENT 16

enum code_map_kind {
	/*
	 * Sweeps only the code that has no FDE, so it is nearly free for an object with full
	 * tables.
	 */
	CODE_MAP_WITHOUT_FDE,
	/* Sweeps all the code. Analysing a function that has an FDE needs this one. */
	CODE_MAP_WHOLE,
	CODE_MAP_KINDS,
};

/* The target comes first, as it is the key for sorting. */
struct jump_edge {
	uint64_t target;
	uint64_t source;
};

struct code_map {
	bool built;
	/* The targets of direct calls. All three vectors are sorted. */
	VECTOR(uint64_t) callees;
	/* Likely function boundaries that divide long stretches of code with no callee in them. */
	VECTOR(uint64_t) splits;
	/* Jumps from one range into another, except those to callees, which are tail calls. */
	VECTOR(struct jump_edge) cross_jumps;
};

/* Built on first use. Short of memory, it holds what fitted. */
const struct code_map *code_map_get(struct analyser *analyser, enum code_map_kind kind);
bool code_map_is_callee(const struct code_map *map, uint64_t address);
void code_map_clear(struct code_map *map);
