/* The samples that `unspool top` shows: those of its last few intervals. */
#pragma once

#include "report/model/profile.h"

#define WINDOW_INTERVALS 5

/* `window` begins empty. It copies the shown totals, so the profile may then be cleared or freed.
 */
void window_add(GQueue *window, const struct profile *profile, uint64_t duration_ns);
void window_clear(GQueue *window);
/* A new profile of all the intervals, or with a `tid`, of that thread's samples in them. */
struct profile *window_merge(const GQueue *window, int tid);
