#include "report/model/text.h"

#include <glib.h>
#include <string.h>

/* XML has no way to write these two. */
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
