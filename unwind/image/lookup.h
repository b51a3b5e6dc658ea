/* The rule at an address of an image. Any thread may call these, unless one says otherwise. */
#pragma once

#include "unwind/image/image.h"

/*
 * The rule lives as long as the image. With `use_cache`, only the first lookup in a function takes
 * the lock or allocates. Without it, the profile is built for this one call.
 */
struct found_row image_row(struct unspool_image *image, enum unspool_method method,
			   uint64_t address, bool use_cache);

/* NULL if the method finds none. */
static inline const struct rule *image_rule(struct unspool_image *image, enum unspool_method method,
					    uint64_t address, bool use_cache)
{
	return image_row(image, method, address, use_cache).rule;
}

/* The caller holds the lock, and may use the profile until it lets go. NULL if there is none. */
const struct profile *image_analysed_profile(struct unspool_image *image, uint64_t address);
/* The rule from follow_to_return, for code that analysis could not reach. NULL if there is none. */
const struct rule *image_rule_by_following(struct unspool_image *image, uint64_t address,
					   enum follow_start start);
/* For an architecture whose code is not analysed: see its rule_from_epilogue. May give NULL. */
const struct rule *image_rule_from_epilogue(struct unspool_image *image, uint64_t address,
					    bool is_return_address, const struct rule *at_calls);
/* See analyse_never_returns. It recognises the return address at the base of a fiber's stack. */
bool image_never_returns(struct unspool_image *image, uint64_t address);
/* From .eh_frame or .debug_frame. */
bool image_find_fde(struct unspool_image *image, uint64_t address, struct fde *ret);
/* The first address of a function at which its frame is complete. */
uint64_t image_prologue_end(struct unspool_image *image, uint64_t start, uint64_t end);

/* As image_rule, for an address inside a call instruction. That mostly spares the audit of the CFI.
 */
const struct rule *image_rule_at_call(struct unspool_image *image, enum unspool_method method,
				      uint64_t address, bool use_cache);

/*
 * The common case of UNSPOOL_METHOD_AUTO, for a caller that caches each address's rule itself: one
 * row of .eh_frame, with no profile, lock or allocation. `read` gives the code, by ELF address.
 * False if the answer needs more than that.
 */
bool image_rule_from_header(struct unspool_image *image, uint64_t address, bool is_call,
			    unspool_read_function *read, void *context, struct rule *ret);
