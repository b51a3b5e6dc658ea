/* Rules from Mach-O's __unwind_info, which gives each function's frame in 32 bits. */
#pragma once

#include "unwind/object/object.h"

/* Narrows the span to the entry that covers the address. False if that has no rule of its own. */
bool compact_find_rule(struct object *object, uint64_t address, struct span *span,
		       struct rule *ret);

/* In encodings.c. `start` is the function's. */
bool compact_decode(struct object *object, uint32_t encoding, uint64_t start, struct rule *ret);
