/* What is known of one pc, in 16 bytes, and a cache of those that signal handlers can share. */
#pragma once

#include <stdatomic.h>

#include "unwind/arch/arch.h"

enum brief_kind {
	/* The members of the brief are the whole rule. */
	BRIEF_SIMPLE,
	/* There is a rule, which must be looked up for each step. */
	BRIEF_COMPLEX,
	BRIEF_NO_RULE,
	BRIEF_ROOT,
	/* The code is replacing its own frame, so not even the frame pointer leads to its caller.
	 */
	BRIEF_IN_TRANSIT,
	/* These two follow no call, yet are true frames. */
	BRIEF_TRAMPOLINE,
	BRIEF_FIBER_END,
	/* Any other return address that follows no call. */
	BRIEF_IMPOSSIBLE,
	/* Neither its code nor a rule can be had. */
	BRIEF_UNREADABLE,
};

#define BRIEF_SLOTS 6

union brief {
	struct {
		uint32_t cfa_offset;
		/* From the CFA. 0 if fp keeps its value. */
		int16_t fp_offset;
		bool from_fp;
		uint8_t kind;
		/* Always just below the CFA where calls push it, so the first word is enough there.
		 */
		int16_t return_offset;
		/*
		 * For the first callee-saved registers other than fp: how many words below the CFA
		 * each is saved. 0 if it keeps its value.
		 */
		uint8_t slots[BRIEF_SLOTS];
	};
	uint64_t words[2];
};

union brief brief_of_rule(const struct rule *rule, const struct unspool_arch *arch);
/* For BRIEF_SIMPLE. Registers that have no slot in a brief come out as lost. */
void brief_expand(const union brief *brief, const struct unspool_arch *arch, struct rule *ret);

/*
 * Half of a brief. Writers take no lock, so a reader may see words of two entries. `check` is the
 * key mixed with the word, which makes such a pair match no key.
 */
struct brief_half {
	_Atomic uint64_t check;
	_Atomic uint64_t word;
};

struct brief_entry {
	struct brief_half halves[2];
};

#define BRIEF_CACHE_BITS 12

/* A zeroed cache is empty. */
struct brief_cache {
	struct brief_entry buckets[1 << BRIEF_CACHE_BITS][2];
};

/* `salt` stands for the code that is at the address. It is not 0. */
static inline uint64_t brief_key(uint64_t salt, uint64_t pc, bool is_return_address)
{
	return is_return_address ? pc + salt : pc - salt;
}

/* Each step of a walk waits for this, so it uses neither the salt nor a multiplication. */
static inline struct brief_entry *brief_bucket(struct brief_cache *cache, uint64_t pc)
{
	size_t size = sizeof(cache->buckets[0]);

	return (void *)((char *)cache + ((pc * size ^ pc / size) & (sizeof(*cache) - size)));
}

/* Returns its key. */
static inline uint64_t brief_half_read(const struct brief_half *half, uint64_t *word_ret)
{
	*word_ret = atomic_load_explicit(&half->word, memory_order_relaxed);
	return atomic_load_explicit(&half->check, memory_order_relaxed) ^ *word_ret;
}

static inline bool brief_cache_find_half(struct brief_cache *cache, uint64_t pc, uint64_t key,
					 int half, uint64_t *ret)
{
	const struct brief_entry *bucket = brief_bucket(cache, pc);

	return __builtin_expect(brief_half_read(&bucket[0].halves[half], ret) == key, true) ||
	       brief_half_read(&bucket[1].halves[half], ret) == key;
}

static inline bool brief_cache_find(struct brief_cache *cache, uint64_t pc, uint64_t key,
				    union brief *ret)
{
	return brief_cache_find_half(cache, pc, key, 0, &ret->words[0]) &&
	       brief_cache_find_half(cache, pc, key, 1, &ret->words[1]);
}

void brief_cache_add(struct brief_cache *cache, uint64_t pc, uint64_t key, bool is_return_address,
		     const union brief *brief);
