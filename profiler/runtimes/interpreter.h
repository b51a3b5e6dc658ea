/*
 * The interface to an interpreter: a runtime whose frames are not on the native stack, but in a
 * chain of its own.
 *
 * The *evaluator* is the native function that runs its bytecode. A *run* is the frames that one
 * native call of the evaluator is running.
 */
#pragma once

#include "profiler/runtimes/chain.h"
#include "profiler/runtimes/chain_memory.h"
#include "profiler/runtimes/elf_file.h"

/* The thread whose chain is wanted. */
struct chain_thread {
	/* %fs's base, or 0 if it is not known. */
	uint64_t thread_pointer;
	bool is_main;
	/* By DWARF number, as in struct unspool_snapshot. */
	const uint64_t *registers;
	uint64_t known_registers;
};

/* What is known of one binary that holds an interpreter. */
struct interpreter_build {
	const struct interpreter *interpreter;
	char version[32];
	/* Why its frames cannot be read, or NULL. */
	const char *problem;
	/* The bias is 0. */
	struct chain_plan plan;
	/* An ELF address in the evaluator. If it is 0, a chain's `evaluator` is waited for. */
	uint64_t evaluator;
	/* Whether its runs have anchors. */
	bool has_anchors;
	struct elf_segments segments;
};

/* The arguments of `read_chain`. */
struct chain_reading {
	const struct chain_plan *plan;
	const struct chain_thread *thread;
	uint64_t root;
	struct chain_memory *memory;
	struct chain *chain;
	/* These two are NULL if the chain is read only to have it copied. */
	const struct interpreter_build *build;
	/* For what never changes in this process: from any key to memory that g_free frees. */
	GHashTable *notes;
};

struct interpreter {
	enum interpreter_kind kind;
	/* As people write it. */
	const char *name;
	/* How the names of its own binaries begin, after any "lib". Others only embed it. */
	const char *program;
	/* Part of the name of a library that starts new chains on a stack that goes on, or NULL. */
	const char *fiber_library;
	/* A run is in the chain for a while before and after its call of the evaluator. */
	bool has_unstarted_runs;

	/* Returns whether the binary holds this interpreter, and fills in `build` if so. */
	bool (*detect)(struct elf_file *file, struct interpreter_build *build);
	/* Where a stopped thread's chain begins, or 0. Its capture.h does the same in BPF. */
	uint64_t (*find_root)(const struct chain_plan *plan, const struct chain_thread *thread,
			      struct chain_memory *memory);
	/* Its capture.h must copy each object that this fetches, from the same first byte. */
	enum chain_fault (*read_chain)(const struct chain_reading *reading);
};
