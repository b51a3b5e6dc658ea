#pragma once

#include <stdio.h>

/* `text` as valid UTF-8, with spaces for control characters. Free it with g_free. */
char *plain_text(const char *text);
/* What follows the mark, or all of a text that has none. */
char *after_byte_order_mark(char *text);
/* Valid UTF-8 as a JSON string, which is also safe inside a page's script element. */
void write_json_string(const char *text, FILE *out);
