#include "profiler/base/error.h"

#include <stdatomic.h>
#include <stdio.h>

#include "report/model/text.h"

#define ERASE_LINE "\r\033[K"

static atomic_bool has_status_line;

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
	status_line_erase();
	fprintf(stderr, "%s: %s\n", g_get_prgname(), plain);
}

void status_line_show(const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	/* The final \r lets a command's own output overwrite the line. */
	fprintf(stderr, ERASE_LINE "%s\r", text);
	has_status_line = true;
}

void status_line_erase(void)
{
	if (atomic_exchange(&has_status_line, false))
		fputs(ERASE_LINE, stderr);
}
