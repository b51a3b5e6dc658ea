/* Rules from .ARM.exidx and .ARM.extab, the tables of ARM's exception handling ABI. */
#pragma once

#include "unwind/object/object.h"

/* Narrows the span to the entry that covers the address. False if that has no rule. */
bool exidx_find_rule(struct object *object, uint64_t address, struct span *span, struct rule *ret);
