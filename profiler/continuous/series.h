/* For --every and --keep: names each interval's files, and deletes the oldest. */
#pragma once

#include "profiler/cli/outputs.h"

#define DEFAULT_SERIES "profile-%Y%m%d-%H%M%S.unspool"

struct series;

/* Takes the outputs' paths as patterns for strftime. `keep` is 0 to keep all. */
struct series *series_new(struct outputs *outputs, uint64_t keep, GError **error);
void series_free(struct series *series);
/* Gives the outputs their paths for an interval that begins now. */
void series_name(struct series *series);
/* Call it after writing them: deletes the oldest file of this series if there are too many. */
void series_prune(struct series *series, const struct outputs *written);
