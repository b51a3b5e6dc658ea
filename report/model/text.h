#pragma once

#include <stdio.h>

/* `text` as valid UTF-8, with spaces for control characters. Free it with g_free. */
char *plain_text(const char *text);
/* A long function name without its template arguments and parameters. Free it with g_free. */
char *brief_name(const char *name);
/* Skips a leading UTF-8 byte order mark, if there is one. */
char *after_byte_order_mark(char *text);
/* Writes valid UTF-8 as a JSON string. */
void write_json_string(const char *text, FILE *out);
/* The same with '<' and '>' escaped, so that the text can end neither a script nor a CDATA section.
 */
void write_embedded_json_string(const char *text, FILE *out);
