/* The pieces of HotSpot's code cache: compiled methods (nmethods), the interpreter, and stubs. */
#pragma once

#include "profiler/runtimes/hotspot/layout.h"

enum blob_kind {
	BLOB_NMETHOD,
	BLOB_INTERPRETER,
	/* These only pick a method and jump to it. */
	BLOB_DISPATCH,
	/* These move a call's arguments, between compiled and interpreted code, and then jump. */
	BLOB_ADAPTER,
	/* These move a virtual thread's frames from the heap to the stack. */
	BLOB_CONTINUATION,
	/* These replace a compiled frame with interpreted ones. */
	BLOB_DEOPTIMISER,
	BLOB_STUB,
};

struct blob {
	struct fact fact;
	enum blob_kind kind;
	/* The JVM's own name for it. */
	const char *name;
	uint64_t code_start;
	uint64_t code_end;
	/* See blob_code. */
	uint8_t *code;
	/* In bytes, with the return address. 0 for most stubs. */
	uint64_t frame_size;

	/* The rest is for an nmethod. */
	uint64_t method;
	/* It wraps a call of native code, and keeps a frame pointer. */
	bool is_native;
	/* Deoptimisation puts one of these in place of a return address, and saves that here. */
	uint64_t deopt_handlers[2];
	uint64_t original_pc_offset;
	uint64_t metadata;
	uint64_t scopes;
	/* A copy of its PcDescs. */
	uint8_t *pcs;
	size_t pc_count;
};

extern const struct fact_kind blob_facts;

/* What is remembered of a place in a blob. */
enum note {
	NOTE_LABEL,
	NOTE_RETURN_LABEL,
	NOTE_SCOPE_LABEL,
	NOTE_DEPTH,
	NOTE_CALL,
	NOTE_DESCRIBED
};

/* A key for facts_recall. */
static inline uint32_t blob_note(const struct blob *blob, enum note note, uint64_t pc)
{
	return (uint32_t)(pc - blob->fact.start) << 3 | note;
}

/* The heap that holds the address, or NULL. */
const struct code_heap *code_heap_of(const struct layout *layout, uint64_t address);
/* A copy of its instructions, which is made on first use. NULL if the blob is gone. */
const uint8_t *blob_code(struct hotspot *jvm, const struct blob *blob);
/* Whether the compiler has described the frame at exactly that pc, as it does after a Java call. */
bool blob_describes(struct hotspot *jvm, const struct blob *blob, uint64_t pc);
/* The index of the first PcDesc at or after `pc`, or their count. */
size_t first_pc_from(const struct layout *layout, const struct blob *blob, uint64_t pc);
/* The pc of the PcDesc with that index. */
uint64_t pc_at(const struct layout *layout, const struct blob *blob, size_t index);
