#include "report/model/text.h"

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define LONGEST_WHOLE_NAME 60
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

char *brief_name(const char *name)
{
	GString *brief = g_string_new(NULL);
	int depth = 0;

	for (const char *at = name; *at; at++) {
		bool opens = *at == '<' || *at == '(', closes = *at == '>' || *at == ')';

		depth -= closes;
		if (!depth)
			g_string_append_c(brief, *at);
		depth += opens;
	}
	/* An operator's name leaves the brackets unbalanced, and Rust's `<T as Trait>` is no
	 * argument. */
	if (depth || strlen(name) <= LONGEST_WHOLE_NAME || name[0] == '<' ||
	    strstr(name, "operator>") || strstr(name, "operator->"))
		g_string_assign(brief, name);
	return g_string_free(brief, false);
}

char *after_byte_order_mark(char *text)
{
	return text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

void write_json_string(const char *text, FILE *out)
{
	json_auto_t *string = json_string(text);

	json_dumpf(string, out, JSON_ENCODE_ANY);
}

void write_embedded_json_string(const char *text, FILE *out)
{
	json_auto_t *string = json_string(text);
	g_autofree char *json = json_dumps(string, JSON_ENCODE_ANY);

	for (const char *at = json; *at; at++) {
		if (*at == '<' || *at == '>')
			fputs(*at == '<' ? "\\u003c" : "\\u003e", out);
		else
			putc_unlocked(*at, out);
	}
}
