#include "report/formats/formats.h"

#include <string.h>

#include "report/capture/capture.h"
#include "report/formats/firefox.h"
#include "report/formats/folded.h"
#include "report/formats/pprof.h"
#include "report/formats/speedscope.h"
#include "report/graphs/graphs.h"

static const struct format formats[] = {
	{ "unspool", ".unspool", .needs_timeline = true, .holds_lines = true,
	  .write = capture_write },
	{ "folded", ".folded", .shows_changes = true, .write = folded_write },
	{ "svg", ".svg", .shows_changes = true, .write = svg_write },
	{ "html", ".html", .needs_timeline = true, .holds_lines = true, .shows_changes = true,
	  .write = html_write },
	{ "pprof", ".pb.gz", .holds_lines = true, .write = pprof_write },
	{ "speedscope", ".speedscope.json", .needs_timeline = true, .write = speedscope_write },
	{ "firefox", ".firefox.json", .needs_timeline = true, .write = firefox_write },
};

const struct format *format_by_name(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (strcmp(formats[i].name, name) == 0)
			return &formats[i];
	}
	return NULL;
}

const struct format *format_by_ending(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (g_str_has_suffix(path, formats[i].ending))
			return &formats[i];
	}
	return NULL;
}

char *format_list(bool endings)
{
	GString *list = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		g_string_append_printf(list, "%s%s", i ? ", " : "",
				       endings ? formats[i].ending : formats[i].name);
	return g_string_free(list, false);
}
