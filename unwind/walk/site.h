/* What an address in a space means to a walk: whether a frame can be there, and its rule. */
#pragma once

#include "unwind/space/space.h"

enum site_kind {
	/* An interrupted instruction, or the one after a call. */
	SITE_ORDINARY,
	/* Where a signal handler returns to. */
	SITE_TRAMPOLINE,
	/* A return address that follows no call: a fiber library wrote it to end a new stack. */
	SITE_FIBER_END,
	/* A return address in code that cannot be read. */
	SITE_UNCHECKED,
	/* A return address that follows no call. */
	SITE_IMPOSSIBLE,
	SITE_UNMAPPED,
	/* The space's accessor knows how to leave it. */
	SITE_SPECIAL,
};

struct attempt;

/* Fills in the attempt's `caller`, or returns false with the reason in its `stop`. */
typedef bool leave_function(struct attempt *attempt);

struct site {
	/* NULL if no source has one. */
	const struct rule *rule;
	/* A runtime's own step out of the frame, if applying the rule is not enough. */
	leave_function *leave;
	/* What the call before a return address calls, if it says. */
	uint64_t callee;
	enum site_kind kind;
	/* It is in generated code, which can change while its mapping stays. */
	bool is_volatile;
};

#define SITE_CACHE_BITS 14

struct cached_site {
	uint64_t key;
	/* Of the code around a volatile site. */
	uint64_t code_hash;
	struct site site;
};

/* Belongs to one walker. */
struct site_finder {
	struct unspool_walker_options options;
	/* For code outside images. */
	struct rule_set rules;
	const struct unspool_arch *decoder_arch;
	void *decoder;
	uint8_t *window;
	uint64_t hits;
	uint64_t misses;
	struct cached_site cache[1 << SITE_CACHE_BITS];
};

struct site site_find(struct site_finder *finder, const struct unspool_space *space, uint64_t pc,
		      bool is_return_address);
void site_finder_clear(struct site_finder *finder);

/* Return addresses and interrupted instructions never share a key. */
static inline uint64_t site_key(const struct unspool_space *space, uint64_t pc,
				bool is_return_address)
{
	return is_return_address ? pc + space->version : pc - space->version;
}

/* The address that stands for the frame in a stack. */
static inline uint64_t site_frame(const struct site *site, uint64_t pc, bool is_return_address)
{
	return pc - (is_return_address && site->kind != SITE_TRAMPOLINE &&
		     site->kind != SITE_FIBER_END && site->kind != SITE_SPECIAL);
}
