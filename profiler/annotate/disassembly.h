/* One function's machine code as text, through capstone. */
#pragma once

#include "profiler/binaries/binary.h"
#include "report/tables/hot_spots.h"

struct instruction {
	uint64_t address;
	/* In the syntax that objdump and perf show. */
	const char *text;
	/* Of a direct jump or call, or 0. */
	uint64_t target;
	/* A jump in the same function leads here. */
	bool is_target;
	/* The caller sets these. `spot` is NULL if the instruction has no samples. */
	struct weights weights;
	const struct spot *spot;
};

#define instruction_at(instructions, index) \
	(&g_array_index(instructions, struct instruction, index))

/*
 * An array of struct instruction, which is empty if the code cannot be read. `starts` has sorted
 * addresses at which instructions are known to begin, as uint64_t: after bytes that capstone does
 * not know, they bring it back in step. The texts are put in `strings`.
 */
GArray *disassemble(const struct binary *binary, const struct unspool_function *function,
		    GArray *starts, GStringChunk *strings);
