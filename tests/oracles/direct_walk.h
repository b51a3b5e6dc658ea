/* Runs the direct walk on a snapshot, with only what it has in a process of its own: .eh_frame and
 * code. */
#pragma once

#include "unwind/unspool.h"

/* The frames last until the next call. */
struct unspool_stack direct_walk(const struct unspool_snapshot *snapshot);
