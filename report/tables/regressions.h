/* `diff --fail-above`: the functions that grew too much. */
#pragma once

#include "report/tables/table.h"

/*
 * Adds to `found` a sentence for each row whose amount grew by more than `percent` of the
 * baseline's total, and by more than noise. A row whose own amount grew that much, but within
 * noise, goes to `doubtful`. The rows need not be among those shown.
 */
void find_regressions(const struct table *table, double percent, GPtrArray *found,
		      GPtrArray *doubtful);
