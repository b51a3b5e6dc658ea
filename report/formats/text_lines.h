/* Reads a text format line by line, as people really save it. */
#pragma once

#include <stdio.h>

#include "report/model/profile.h"

/* Returns what is wrong with the line, or NULL. It may overwrite the line. */
typedef const char *line_reader(void *context, char *line);

/* Passes on each line, without a byte order mark or white space at its end. Errors name the line.
 */
bool read_text_lines(FILE *in, const char *path, line_reader *read_line, void *context,
		     GError **error);
