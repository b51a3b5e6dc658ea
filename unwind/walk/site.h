/*
 * A site is what a walk needs to know about one pc: whether a frame can really be there, and how to
 * step out of it. A return address and an interrupted instruction at the same pc are different
 * sites.
 */
#pragma once

#include "unwind/walk/code_blocks.h"

enum site_kind {
	/* An interrupted instruction, or the one after a call. */
	SITE_ORDINARY,
	/* A signal trampoline, which a handler returns to although no call precedes it. */
	SITE_TRAMPOLINE,
	/*
	 * A return address that follows no call, but leads to a root or to code that never returns.
	 * makecontext and fiber libraries put one at the base of a new stack.
	 */
	SITE_FIBER_END,
	/* A return address in code that cannot be read. */
	SITE_UNCHECKED,
	/* Any other return address that follows no call. The step that gave it was wrong. */
	SITE_IMPOSSIBLE,
	SITE_UNMAPPED,
	/* The is_special_frame accessor has claimed it. */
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
	/* For a return address after a direct call: the call's target. Else 0. */
	uint64_t callee;
	/* For JIT code: from the pc to the prologue or the return that gave the rule. */
	int32_t evidence;
	/* An enum site_kind. */
	uint8_t kind;
	/*
	 * No image holds the code, so it is taken for JIT code, which can change while its mapping
	 * stays.
	 */
	bool is_generated;
	/* It follows a call that is in this process's memory, but not in the file. */
	bool is_patched;
	/* An enum unspool_code. */
	uint8_t code;
};

#define SITE_CACHE_BITS 14

struct cached_site {
	uint64_t key;
	/* For JIT code: a hash of the bytes around the pc and the evidence, to notice a rewrite. */
	uint64_t code_hash;
	/* The finder's `call` when that hash last matched. */
	uint64_t checked_in;
	struct site site;
};

/* Finds sites and caches them. It belongs to one walker, or to one of the cursors' caches. */
struct site_finder {
	struct unspool_walker_options options;
	/* Interns the rules that no image owns. */
	struct rule_set rules;
	const struct unspool_arch *decoder_arch;
	void *decoder;
	/* A buffer for searching JIT code, allocated on first use. */
	uint8_t *window;
	/* A walker's. With them, most rules come straight from .eh_frame, and not from profiles. */
	struct code_blocks *blocks;
	/* Counts a walker's calls. JIT code is taken to stay the same during one. 0 for cursors. */
	uint64_t call;
	uint64_t hits;
	uint64_t misses;
	struct cached_site cache[1 << SITE_CACHE_BITS];
};

struct site site_find(struct site_finder *finder, const struct unspool_space *space, uint64_t pc,
		      bool is_return_address);
/*
 * For a caller with a cache of its own. The site's rule may be `scratch`. In generated code, it
 * sets only `is_generated`.
 */
struct site site_find_in_image(struct site_finder *finder, const struct unspool_space *space,
			       uint64_t pc, bool is_return_address, struct rule *scratch);
/* See code_blocks_verify. If it fails, the cache is emptied. */
bool site_finder_verify(struct site_finder *finder);
void site_finder_clear(struct site_finder *finder);

/* A cache key. The version's sign keeps return addresses apart from interrupted instructions. */
static inline uint64_t site_key(const struct unspool_space *space, uint64_t pc,
				bool is_return_address)
{
	return is_return_address ? pc + space->version : pc - space->version;
}

/*
 * The address that stands for the frame in a stack: the pc, less one if it follows a call, so that
 * it lies inside that call.
 */
static inline uint64_t site_frame(const struct site *site, uint64_t pc, bool is_return_address)
{
	return pc - (is_return_address && site->kind != SITE_TRAMPOLINE &&
		     site->kind != SITE_FIBER_END && site->kind != SITE_SPECIAL);
}
