/* `diff --fail-above`: the functions that grew too much. */
#pragma once

#include "report/tables/table.h"

/*
 * A sentence for each row whose amount grew by more than `percent` of the baseline's total, and by
 * more than noise. The rows need not be among those shown.
 */
GPtrArray *find_regressions(const struct table *table, double percent);
/* The same for rows whose own amount grew by that much, but by no more than noise could explain. */
GPtrArray *find_doubtful_growth(const struct table *table, double percent);
