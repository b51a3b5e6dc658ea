/* For `unspool stack`: collects one stack for each thread of a process, and prints them. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/pipeline/pipeline.h"
#include "profiler/runtimes/chain_memory.h"
#include "profiler/stack/listing.h"
#include "profiler/target/thread_state.h"

struct dump;

/* `read` gives the memory that snapshots lack. */
struct dump *dump_new(const struct pipeline_options *options, int pid, unspool_read_function *read,
		      void *context);
void dump_free(struct dump *dump);

struct binaries *dump_binaries(const struct dump *dump);
/* Takes the event. A mapping's binary is opened unless it is set. */
void dump_apply(struct dump *dump, struct event *event);
const struct unspool_space *dump_space(const struct dump *dump);

/* The result lasts until the next walk. The snapshot's ranges must last until dump_keep. */
const struct unspool_stack *dump_walk(struct dump *dump, const struct unspool_snapshot *snapshot);
/* Whether the process has an interpreter whose frames can be read. */
bool dump_has_chains(const struct dump *dump);
/* Copies the interpreter's chain of a thread that is not running, for the next dump_keep. */
void dump_copy_chain(struct dump *dump, const struct thread_state *state,
		     struct memory_reader target);
/* An extend_function for blocked.h, whose context is the dump. */
struct event *dump_extend(void *dump, struct event *sample);
/* Uses the chain that dump_extend gave a sample, which must last until the next dump_keep. */
void dump_use_chain(struct dump *dump, const struct event *sample);
/* Keeps the last walk, as that thread's stack. Returns false if its chain was not copied. */
bool dump_keep(struct dump *dump, int tid);
void dump_drop_last(struct dump *dump);
/* For a thread that has no stack to show: `remark` is printed in its place. */
void dump_keep_remark(struct dump *dump, int tid, const char *remark);
/* For a thread that is kept. It counts only if the stack is in a function that locks a mutex. */
void dump_set_wait(struct dump *dump, int tid, struct mutex_wait wait);
void dump_print(struct dump *dump, const struct listing_style *style);
