/* Self-contained flame graphs: an SVG image, and an interactive HTML page. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

void svg_write(const struct profile *profile, const struct view_options *options, FILE *out);
void html_write(const struct profile *profile, const struct view_options *options, FILE *out);
