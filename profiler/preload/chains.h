/* Copies the calling thread's chain, if the profiler has found an interpreter in the process. */
#pragma once

#include "profiler/preload/lanes.h"

/* How much room a message should have for it. Call it first, as it looks for a new plan. */
size_t chain_room(void);
/* False if the room ran out. */
bool chain_append(struct draft *draft, uint64_t *root_ret);
