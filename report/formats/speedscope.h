/* speedscope's JSON: one profile for each thread, with its samples in time order. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

void speedscope_write(const struct profile *profile, const struct view_options *options, FILE *out);
