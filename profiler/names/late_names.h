/* Symbolizes saved profiles' native frames again, from files that are found by build id. */
#pragma once

#include "profiler/binaries/folders.h"
#include "profiler/names/naming_options.h"
#include "report/model/profile.h"

/* It keeps each binary open, for the next profile that has it. */
struct late_namer;

/* With no `folders`, it only asks debuginfod, for the binaries that have no lines. */
struct late_namer *late_namer_new(const struct naming_options *options, struct folders *folders);
void late_namer_free(struct late_namer *namer);
/* A frame keeps the name that it has unless a better one is found. */
void late_namer_name(struct late_namer *namer, struct profile *profile);
