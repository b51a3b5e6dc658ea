/*
 * Errors and messages. An error names the file, process or setting at fault, and the fix if there
 * is one.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define PROFILER_ERROR g_quark_from_static_string("unspool-profiler")

/* Sets the error and returns false. */
G_GNUC_PRINTF(2, 3) bool fail(GError **error, const char *format, ...);
/* The same, for a mistake on the command line. */
G_GNUC_PRINTF(2, 3) bool fail_usage(GError **error, const char *format, ...);

/* Prints "unspool: MESSAGE" to stderr, with control characters made harmless to a terminal. */
G_GNUC_PRINTF(1, 2) void say(const char *format, ...);

/* Redraws a line on stderr, which must be a terminal. The next message takes its place. */
G_GNUC_PRINTF(1, 2) void status_line_show(const char *format, ...);
void status_line_erase(void);
