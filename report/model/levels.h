/* Samples of a level, such as memory in use, count only until they are released. */
#pragma once

#include "report/model/profile.h"

#define NEVER_RELEASED UINT64_MAX

/* For each sample of profile_sample_at, the time of its release. Free it with g_free. */
uint64_t *profile_release_times(const struct profile *profile);
/* The samples that views show, as struct profile_sample: of shown types, and never released. */
GArray *profile_shown_samples(const struct profile *profile);
/*
 * Drops what `profile` holds for the processes that `later` has too. Each interval of a recording
 * has the whole heap, which a merge must not count again.
 */
void levels_supersede(struct profile *profile, const struct profile *later);
