#include "report/formats/text_lines.h"

#include <errno.h>

#include "report/model/text.h"

#define MAX_LINE_LENGTH ((size_t)16 << 20)

/*
 * Like getline, but it stops at a NUL or past MAX_LINE_LENGTH, so that binary or endless input
 * cannot use up memory.
 */
static bool next_line(FILE *in, GString *line)
{
	int byte = 0;

	g_string_truncate(line, 0);
	while (line->len <= MAX_LINE_LENGTH && (byte = getc_unlocked(in)) != EOF && byte != '\n') {
		g_string_append_c(line, (char)byte);
		if (!byte)
			break;
	}
	return byte != EOF || line->len;
}

static const char *check_line(const GString *line)
{
	const char *carriage_return = strchr(line->str, '\r');

	if (line->len > MAX_LINE_LENGTH)
		return "the line is longer than 16 MiB";
	if (strlen(line->str) != line->len)
		return g_str_has_prefix(line->str, "\xff\xfe") ||
				       g_str_has_prefix(line->str, "\xfe\xff")
			       ? "the text is UTF-16. Save it as UTF-8"
			       : "this is not a .unspool file, perf.data, pprof or text";
	if (carriage_return && carriage_return[strspn(carriage_return, "\r\t ")])
		return "lines end in a bare carriage return. Save the file with LF or CRLF";
	return NULL;
}

bool read_text_lines(FILE *in, const char *path, line_reader *read_line, void *context,
		     GError **error)
{
	g_autoptr(GString) line = g_string_new(NULL);
	const char *fault = NULL;
	size_t number = 0;

	/* Concatenated files can have a byte order mark in the middle. */
	for (; !fault && next_line(in, line); number++)
		fault = check_line(line)
				?: read_line(context, g_strchomp(after_byte_order_mark(line->str)));
	if (!fault && ferror(in))
		fault = g_strerror(errno);
	if (fault)
		g_set_error(error, PROFILE_ERROR, 0, "%s:%zu: %s", path, number, fault);
	return !fault;
}
