/* Dispatches to the runtimes of runtime.h, and keeps their state for each process. */
#pragma once

#include "profiler/binaries/binary.h"
#include "report/model/profile.h"

struct runtimes;

struct code_address {
	uint32_t pid;
	uint64_t address;
	uint64_t time;
	/* What its virtual machine calls the code, or NULL. It serves if there is no other name. */
	const char *kind;
};

struct runtimes *runtimes_new(bool is_live);
void runtimes_free(struct runtimes *runtimes);

/* Looks once at a newly opened binary, for an interpreter or a virtual machine. */
void runtimes_search(struct binary *binary);
/* Call it as soon as a mapping's binary is open, while the process and its files still exist.
 * Returns whether it is the process's first generated code. */
bool runtimes_detect(struct runtimes *runtimes, const struct event *mapping);
/* For every event but a sample, in time order. A child of fork has its parent's code and names. */
void runtimes_apply(struct runtimes *runtimes, const struct event *event);
/*
 * The profile's location id for JIT code. Its name may come later.
 * `binary` is the profile's id for the mapping, such as [anonymous].
 */
uint32_t runtimes_locate(struct runtimes *runtimes, struct profile *profile, uint32_t binary,
			 const struct code_address *at);
/* The name that a perf map or a jitdump gives it, or NULL. */
const char *runtimes_code_name(struct runtimes *runtimes, const struct code_address *at);
/* Reads new JIT names, and drops the state of processes whose pid is not a key of `processes`. */
void runtimes_update(struct runtimes *runtimes, struct profile *profile, GHashTable *processes);
/* Reads names once more. Locations that still have none are named after their mapping. */
void runtimes_settle(struct runtimes *runtimes, struct profile *profile);
/* Call it after runtimes_settle, when switching to a new profile. */
void runtimes_forget_locations(struct runtimes *runtimes);
/* Prints the runtime flags that would name JIT code, and if `were_cut`, would help to unwind it. */
void runtimes_report(const struct runtimes *runtimes, bool were_cut);

/* As in struct runtime, for whichever knows the address. */
bool runtimes_name_in_binary(const struct binary *binary, uint64_t address, GArray *lines);
