#include "profiler/base/error.h"

#include <stdio.h>

#include "report/model/text.h"

bool fail(GError **error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_propagate_error(error, g_error_new_valist(PROFILER_ERROR, 0, format, arguments));
	va_end(arguments);
	return false;
}

bool fail_usage(GError **error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_propagate_error(error, g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
						    format, arguments));
	va_end(arguments);
	return false;
}

void say(const char *format, ...)
{
	g_autofree char *message = NULL, *plain = NULL;
	va_list arguments;

	va_start(arguments, format);
	message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	plain = plain_text(message);
	fprintf(stderr, "%s: %s\n", g_get_prgname(), plain);
}
