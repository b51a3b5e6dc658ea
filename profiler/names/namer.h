/* Symbolizes addresses on a thread of its own, so that unwinding never waits for DWARF. */
#pragma once

#include "profiler/binaries/binary.h"
#include "profiler/names/naming_options.h"
#include "report/model/profile.h"

struct namer;

struct namer *namer_new(const struct naming_options *options);
void namer_free(struct namer *namer);

/* Queues the naming of `location`, at an ELF address in `binary`. A NULL binary is the kernel. */
void namer_request(struct namer *namer, uint32_t location, const struct binary *binary,
		   uint64_t address);
/* Sends off the requests made so far, which are for `profile`, and delivers the names that are
 * ready. */
void namer_exchange(struct namer *namer, struct profile *profile);
/* The same, but waits for them all. */
void namer_finish(struct namer *namer, struct profile *profile);
/* Waits at most that long for what was sent off for the profile. Returns whether it has all come.
 */
bool namer_wait(struct namer *namer, const struct profile *profile, uint64_t longest_ns);
/* Whether every request has been answered. */
bool namer_is_idle(const struct namer *namer);
/* Call it before `binary` is freed, and only while the namer is idle. */
void namer_forget(struct namer *namer, const struct binary *binary);
/* After namer_finish: says which binaries lacked names, and how to get them. */
void namer_report(const struct namer *namer);
