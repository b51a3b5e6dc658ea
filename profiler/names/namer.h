/* Names each distinct address once, on a thread of its own, so that unwinding never waits for it.
 */
#pragma once

#include "profiler/pipeline/binaries.h"
#include "report/model/profile.h"

/* The kernel that a recording was made on. */
struct kernel_reference {
	/* It is not the one that is running, so its functions cannot be named. */
	bool is_foreign;
	/* Where its text began, which changes with every boot. 0 means where it begins now. */
	uint64_t text_address;
};

struct naming_options {
	/* Read debug information, for inlined frames and source lines. */
	bool with_source;
	/* NULL, or a list that ends in NULL. */
	char **debug_directories;
	/* May be NULL. It is read when the first kernel address is named. */
	const struct kernel_reference *kernel;
};

struct namer;

struct namer *namer_new(const struct naming_options *options);
void namer_free(struct namer *namer);

/* A NULL binary is the kernel. */
void namer_request(struct namer *namer, uint32_t location, const struct binary *binary,
		   uint64_t address);
/* Sends off the requests made so far, and gives the profile the names that are ready. */
void namer_exchange(struct namer *namer, struct profile *profile);
/* The same, but waits for them all. */
void namer_finish(struct namer *namer, struct profile *profile);
/* After namer_finish: says which binaries lacked names, and how to get them. */
void namer_report(const struct namer *namer);
