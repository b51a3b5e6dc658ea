/*
 * Every wait ends in the scheduler, and every allocation in an allocator. A table shows the
 * program's own function in their place.
 */
#pragma once

#include "report/model/profile.h"

/*
 * Cuts the stacks of the totals of waits and of allocations at that function. A wait's then ends in
 * a frame such as "transfer [lock]". Clear the samples before adding any more.
 */
void charge_own_code(struct profile *profile);
