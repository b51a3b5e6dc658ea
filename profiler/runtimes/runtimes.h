/* Runs every runtime for every process. The rest of the profiler calls only this. */
#pragma once

#include "profiler/binaries/binary.h"
#include "report/model/profile.h"

struct runtimes;

struct runtimes *runtimes_new(bool is_live);
void runtimes_free(struct runtimes *runtimes);

/* As soon as a mapping's binary is open, while the process and its files are still there. */
void runtimes_detect(struct runtimes *runtimes, const struct event *mapping);
/* The location of generated code at that time. `binary` is its memory's id in the profile. */
uint32_t runtimes_locate(struct runtimes *runtimes, struct profile *profile, uint32_t pid,
			 uint32_t binary, uint64_t address, uint64_t time);
/* Reads the names that are new. `processes` has a key for each pid that is still of use. */
void runtimes_update(struct runtimes *runtimes, struct profile *profile, GHashTable *processes);
/* Gives up on the locations that have no names yet. */
void runtimes_settle(struct runtimes *runtimes, struct profile *profile);
/* After runtimes_settle: what follows goes to another profile. */
void runtimes_forget_locations(struct runtimes *runtimes);
/* Says which flags would have given names, and if some stacks were cut, more whole stacks. */
void runtimes_report(const struct runtimes *runtimes, bool were_cut);

/* As in struct runtime, for whichever knows the address. */
bool runtimes_name_in_binary(const struct binary *binary, uint64_t address, GArray *lines);
