#include "profiler/base/hexadecimal.h"

#include <glib.h>

char *hexadecimal(const uint8_t *bytes, size_t size)
{
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < size; i++)
		g_string_append_printf(text, "%02x", bytes[i]);
	return g_string_free(text, size == 0);
}

size_t from_hexadecimal(const char *digits, uint8_t *bytes, size_t room)
{
	size_t size = 0;

	for (; *digits; digits += 2) {
		if (size == room || !g_ascii_isxdigit(digits[0]) || !g_ascii_isxdigit(digits[1]))
			return 0;
		bytes[size++] = (uint8_t)(g_ascii_xdigit_value(digits[0]) << 4 |
					  g_ascii_xdigit_value(digits[1]));
	}
	return size;
}
