/* The profile as the HTML page embeds it. page/profile.js describes the members. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

/* Writes one JSON object. */
void page_data_write(const struct profile *profile, const struct view_options *options, FILE *out);

/* Its members for the samples' times, and for the functions' lines. */
void page_samples_write(const struct profile *profile, FILE *out);
void page_lines_write(const struct profile *profile, struct call_tree *tree, FILE *out);
