/* What a profile holds, for the user whose filter has left nothing of it. */
#pragma once

#include "report/model/filter.h"

/* Its description, and its heaviest items of each kind that the filter tests. For g_free. */
char *describe_contents(const struct profile *profile, const struct filter *filter);
