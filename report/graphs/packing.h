/*
 * The data that the page and the SVG embed, and that shared/tree.js decodes: members of a JSON
 * object, whose long lists are LEB128 numbers in base64. Each function here writes a comma first.
 */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

/* Frees `numbers`. */
void pack_numbers(const char *key, GByteArray *numbers, FILE *out);
void pack_text(const char *key, const char *text, FILE *out);
/* "names", and for each label its "kinds", "functions" and "languages". */
void pack_labels(const struct call_tree *tree, FILE *out);
/* "nodes", in depth-first order. Returns each node's place in that order, for g_free. */
uint32_t *pack_nodes(const struct call_tree *tree, FILE *out);
/* "comparison", which is null if there is no baseline. */
void pack_comparison(const struct profile *profile, const struct view_options *options, FILE *out);
