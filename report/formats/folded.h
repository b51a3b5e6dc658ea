/* Folded stacks, as flamegraph.pl reads them: "comm;outermost;...;innermost COUNT". */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

/* Against a baseline, each line has two counts: before, then after. */
void folded_write(const struct profile *profile, const struct view_options *options, FILE *out);
/* `path` is for messages. The first frame of each line counts as its process. */
bool folded_read(FILE *in, const char *path, struct profile *profile, GError **error);
