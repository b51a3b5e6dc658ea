/* The names, scripts and lines of JavaScript functions. */
#pragma once

#include "profiler/runtimes/v8/heap.h"

/* What a SharedFunctionInfo says. */
struct js_function {
	/* NULL if it could not be read. */
	const char *name;
	const char *file;
	/* The position at which each line of the script ends, or NULL. */
	GArray *line_ends;
	/* The number of the script's first line, and the position where the function begins. */
	int32_t first_line;
	int32_t start;
	int32_t script_id;
};

static inline uint64_t js_function_identity(const struct js_function *function)
{
	return (uint64_t)function->script_id << 32 | (uint32_t)function->start;
}

/* What identifies the function becomes a witness of `fact`. */
bool js_function_read(struct v8 *v8, uint64_t shared, struct fact *fact, struct js_function *ret);
void js_function_clear(struct js_function *function);

/* A place in the source, as V8 packs it. 0 stands for none. */
typedef uint64_t source_position;

/* The number of the inlining that it lies in, or -1 for the outermost function. */
static inline int32_t position_inlining(source_position position)
{
	return (int32_t)(position >> 31 & UINT16_MAX) - 1;
}

/* Looks an offset into bytecode or machine code up in its table. */
source_position position_at(GBytes *table, int64_t offset);
/* Without a position, the line is that on which the function begins. */
uint32_t js_function_label(struct v8 *v8, const struct js_function *function,
			   source_position position, const char *code, uint32_t outer);

/* A BytecodeArray. Unlike a closure, it is seldom moved, so it is what identifies a frame. */
struct bytecode {
	struct fact fact;
	struct js_function function;
	GBytes *positions;
	uint64_t shared;
	/* A closure that was seen to belong to `shared`, and when. */
	uint64_t closure;
	uint64_t closure_seen_at;
};

extern const struct fact_kind bytecode_facts;

/* What a frame knows of its function. */
struct function_hints {
	/* Objects that may point to its SharedFunctionInfo. The first is the frame's closure. */
	uint64_t holders[3];
	/* The frame pointer, or 0 if there is no frame. */
	uint64_t frame;
};

const struct bytecode *bytecode_find(struct v8 *v8, uint64_t array,
				     const struct function_hints *hints);

/* The BytecodeArray that a SharedFunctionInfo's data leads to, or 0. */
uint64_t bytecode_of(struct v8 *v8, uint64_t data);
/* The field of a Code that has its deoptimisation data or its bytecode. Its positions come next. */
int code_data_field(struct v8 *v8, uint64_t code);
