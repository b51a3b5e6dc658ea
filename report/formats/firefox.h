/* The Gecko profile format, which the Firefox Profiler loads. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

void firefox_write(const struct profile *profile, const struct view_options *options, FILE *out);
