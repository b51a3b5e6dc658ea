/* An image's rules by address, from profiles built on first use. */
#pragma once

#include "unwind/profile/profile.h"

/* The profile from machine code around `address`, or NULL. It lasts while the lock is held. */
const struct profile *image_analysed_profile(struct unspool_image *image, uint64_t address);

/* The rest take the image's lock themselves. */

/* The rule at an ELF address, which lives as long as the image, or NULL. */
const struct rule *image_rule(struct unspool_image *image, enum unspool_method method,
			      uint64_t address, bool use_cache);
/* What the code says on its way from `address` to a return, or NULL. */
const struct rule *image_rule_by_following(struct unspool_image *image, uint64_t address,
					   bool is_after_call);
/* Whether no path from `address` returns, as holds for the code that a fiber ends in. */
bool image_never_returns(struct unspool_image *image, uint64_t address);
/* Copies code, or other bytes that never change. Returns how many it copied. */
size_t image_read_constant(struct unspool_image *image, uint64_t address, void *buffer,
			   size_t size);
/* Where the function's frame is complete. */
uint64_t image_prologue_end(struct unspool_image *image, uint64_t start, uint64_t end);
