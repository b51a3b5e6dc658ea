/* Finds interpreters in binaries, and copies and reads their chains through interpreter.h. */
#pragma once

#include "profiler/processes/processes.h"
#include "profiler/runtimes/merge.h"

/* Sets the binary's `interpreter` if its file holds one. */
void interpreters_detect(struct binary *binary, struct elf_file *file);
/* For a binary that has an `interpreter`. */
const struct interpreter_build *interpreter_build_of(const struct binary *binary);

/* Each returns false if there is no interpreter whose frames can be read. */
bool chain_plan_of_mapping(const struct mapping_event *mapping, struct chain_plan *ret);
bool chain_plan_of_process(const struct process *process, struct chain_plan *ret);

/* It belongs to one thread, and holds the latest chain and copy. */
struct chain_reader {
	struct chain chain;
	struct chain_memory *memory;
	GByteArray *copy;
};

void chain_reader_init(struct chain_reader *reader);
void chain_reader_clear(struct chain_reader *reader);

/* Copies a stopped thread's chain to the reader's `copy`. Returns its root, or 0. */
uint64_t chain_reader_copy(struct chain_reader *reader, const struct chain_plan *plan,
			   const struct chain_thread *thread, struct memory_reader target);
/* The same for a sample's thread, which has not run since. Takes the sample, and returns it. */
struct event *chain_reader_extend(struct chain_reader *reader, const struct chain_plan *plan,
				  struct event *sample, uint64_t thread_pointer);

struct sampled_chain {
	uint64_t root;
	const uint8_t *copy;
	size_t size;
	/* Reads the process as it is by now. */
	struct memory_reader now;
};

/*
 * Reads a copy into the reader's `chain`, and finds each frame's place in the stack. The process
 * must have a chain_plan.
 */
enum chain_fault chain_reader_merge(struct chain_reader *reader, struct process *process,
				    const struct sampled_chain *sampled,
				    const struct unspool_snapshot *snapshot,
				    const struct unspool_stack *stack, enum unspool_method method);

/* Says which sampled interpreters' frames are not shown. `advice` is NULL if chains were copied. */
void interpreters_report(const struct binaries *binaries, const char *advice);
