/*
 * Who calls and jumps where, from one linear scan of an object. Calls show where functions begin.
 * Jumps between ranges lead from a function to the pieces that were split off it.
 */
#pragma once

#include "unwind/base/vector.h"

struct analyser;

/* Shorter gaps between functions are padding, or too small to hold several. */
#define SMALLEST_MAPPED_GAP 16
#define FUNCTION_ALIGNMENT 16

enum code_map_kind {
	/* Enough for code without tables, and nearly free for an object that has them throughout.
	 */
	CODE_MAP_WITHOUT_FDE,
	CODE_MAP_WHOLE,
	CODE_MAP_KINDS,
};

struct crossing {
	uint64_t target;
	uint64_t source;
};

struct code_map {
	bool built;
	/* All are sorted. */
	VECTOR(uint64_t) callees;
	/* They part long stretches that nothing calls directly, between functions. */
	VECTOR(uint64_t) breaks;
	/* Leaves out jumps to callees, which are tail calls. */
	VECTOR(struct crossing) crossings;
};

/* Built on first use. Short of memory, it holds what fitted. */
const struct code_map *code_map_get(struct analyser *analyser, enum code_map_kind kind);
bool code_map_is_callee(const struct code_map *map, uint64_t address);
void code_map_clear(struct code_map *map);
