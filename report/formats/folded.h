/* Folded stacks, as flamegraph.pl reads them: "comm;outermost;...;innermost COUNT". */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

void folded_write(const struct profile *profile, const struct view_options *options, FILE *out);
