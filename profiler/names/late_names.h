/* Symbolizes a saved profile's native frames again, from files that are found by build id. */
#pragma once

#include "profiler/names/naming_options.h"
#include "report/model/profile.h"

/* A frame keeps the name that it has unless a better one is found. */
void name_afterwards(struct profile *profile, const struct naming_options *options);
