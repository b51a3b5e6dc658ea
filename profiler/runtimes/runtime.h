/*
 * What the profiler knows of a language's runtime, or of a convention that several share. Each has
 * a folder here, and does some of four things:
 *
 *  - It detects itself in a process, from that process's mappings.
 *  - It has more than the stack captured with each sample. That runs in the kernel, so it is a
 * header in the same folder, which sources/bpf/snapshot.h calls.
 *  - It merges its own functions into the native walk, in place of addresses in generated code.
 *  - It names addresses in binaries that it has built.
 */
#pragma once

#include "profiler/binaries/binary.h"
#include "profiler/runtimes/code_table.h"
#include "report/model/profile.h"

/* What to tell the user to do. Either may be NULL. */
struct advice {
	const char *for_names;
	const char *for_whole_stacks;
};

/* Any function may be NULL. `state` is the runtime's own, for one process. */
struct runtime {
	/*
	 * Sees each mapping as soon as it is heard of, with its binary. `*state` is NULL until this
	 * sets it. Returns whether `read_code_names` has something new to read.
	 */
	bool (*detect)(void **state, const struct event *mapping, bool is_live);
	void (*free_state)(void *state);
	/* Adds the generated functions that are new. `is_last` if the process will tell no more. */
	void (*read_code_names)(void *state, struct code_table *code, bool is_last);
	struct advice (*advise)(const void *state);

	/*
	 * If it knows the address, appends its profile_lines, innermost first. It runs on the
	 * naming thread, and needs no process.
	 */
	bool (*name_in_binary)(const struct binary *binary, uint64_t address, GArray *lines);
};

/* In table.c. It ends with NULL. */
extern const struct runtime *const known_runtimes[];
