/* For `unspool stack`: collects one stack for each thread of a process, and prints them. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/pipeline/pipeline.h"
#include "profiler/sources/core/thread_state.h"

struct dump;

/* `read` gives the memory that snapshots lack. */
struct dump *dump_new(const struct pipeline_options *options, int pid, unspool_read_function *read,
		      void *context);
void dump_free(struct dump *dump);

struct binaries *dump_binaries(const struct dump *dump);
/* Takes the event. A mapping's binary is opened unless it is set. */
void dump_apply(struct dump *dump, struct event *event);
const struct unspool_space *dump_space(const struct dump *dump);

/* The result lasts until the next walk. */
const struct unspool_stack *dump_walk(struct dump *dump, const struct unspool_snapshot *snapshot);
/* Keeps the last walk, as that thread's stack. */
void dump_keep(struct dump *dump, int tid);
/* For a thread that has no stack to show: `remark` is printed in its place. */
void dump_keep_remark(struct dump *dump, int tid, const char *remark);
void dump_print(struct dump *dump, bool shows_inlined);
