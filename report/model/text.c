#include "report/model/text.h"

#include <glib.h>
#include <jansson.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* U+FFFE and U+FFFF, which XML cannot hold even as character references. */
#define IS_FORBIDDEN_IN_XML(character) (((character) | 1) == 0xffff)

char *plain_text(const char *text)
{
	char *plain = g_utf8_make_valid(text, -1), *to = plain;

	for (const char *from = plain; *from;) {
		const char *next;

		if (g_ascii_isprint(*from)) {
			*to++ = *from++;
			continue;
		}
		next = g_utf8_next_char(from);
		if (g_unichar_iscntrl(g_utf8_get_char(from)) ||
		    IS_FORBIDDEN_IN_XML(g_utf8_get_char(from)))
			*to++ = ' ';
		else
			to = (char *)memmove(to, from, (size_t)(next - from)) + (next - from);
		from = next;
	}
	*to = '\0';
	return plain;
}

char *after_byte_order_mark(char *text)
{
	return text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

void write_json_string(const char *text, FILE *out)
{
	json_auto_t *string = json_string(text);
	g_autofree char *json = json_dumps(string, JSON_ENCODE_ANY);

	for (const char *at = json; *at; at++) {
		if (*at == '<')
			fputs("\\u003c", out);
		else
			putc_unlocked(*at, out);
	}
}
