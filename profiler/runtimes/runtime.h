/*
 * The interface to a language runtime (Go, Python), or to a convention that several share (perf
 * maps, jitdump). Each has a folder here, and does some of six things:
 *
 *  - Detects itself in a process, from that process's mappings.
 *  - Has extra memory captured with each sample. That runs in BPF, so it is not a hook below but
 *    a header in the same folder, which sources/bpf/snapshot.h calls.
 *  - Has frames of its own, which are merged into the native stack: see interpreter.h.
 *  - Describes its own frames on the native stack: see vm.h.
 *  - Supplies the names of JIT functions.
 *  - Names addresses in the binaries that its compiler built.
 */
#pragma once

#include "profiler/binaries/binary.h"
#include "profiler/runtimes/code_table.h"
#include "profiler/runtimes/interpreter.h"
#include "profiler/runtimes/vm.h"
#include "report/model/profile.h"

/* Hints for the user: how to get JIT code named, and unwound. Either may be NULL. */
struct advice {
	const char *for_names;
	const char *for_whole_stacks;
};

/* Any function may be NULL. `state` is the runtime's own, for one process. */
struct runtime {
	/*
	 * Called for each mapping as it arrives, before events are sorted, with its binary open.
	 * `*state` is NULL until this sets it. Returns whether to call `read_code_names` now.
	 */
	bool (*detect)(void **state, const struct event *mapping, bool is_live);
	void (*free_state)(void *state);
	/* Adds the JIT functions since the last call. With `is_last`, no more are waited for. */
	void (*read_code_names)(void *state, struct code_table *code, bool is_last);
	struct advice (*advise)(const void *state);
	/* Returns the state for the child of a fork, or NULL. */
	void *(*fork)(const void *state, const struct event *fork, bool is_live);

	/*
	 * If it knows the address, appends its profile_lines, innermost first. It runs on the
	 * naming thread, and needs no process.
	 */
	bool (*name_in_binary)(const struct binary *binary, uint64_t address, GArray *lines);

	/* Each is NULL unless it is one. */
	const struct interpreter *interpreter;
	const struct virtual_machine *machine;
};

/* In table.c. It ends with NULL. */
extern const struct runtime *const known_runtimes[];
