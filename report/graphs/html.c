/* Writes the HTML page: page/page.html with its style, its scripts and the profile filled in. */
#include <string.h>

#include "report/graphs/graphs.h"
#include "report/graphs/page_data.h"

static const unsigned char page[] = {
#include "report/graphs/page/page.html.inc"
	0
};

static const unsigned char style[] = {
#include "report/graphs/page/page.css.inc"
	0
};

static const unsigned char script[] = {
/* A class must come after the one that it extends, and main.js runs on load. */
#include "report/graphs/shared/tree.js.inc"

#include "report/graphs/page/profile.js.inc"
#include "report/graphs/shared/figures.js.inc"

#include "report/graphs/page/address.js.inc"
#include "report/graphs/page/colours.js.inc"
#include "report/graphs/page/controls.js.inc"
#include "report/graphs/page/details.js.inc"
#include "report/graphs/page/dom.js.inc"
#include "report/graphs/page/frames.js.inc"
#include "report/graphs/page/graph.js.inc"
#include "report/graphs/page/layouts.js.inc"
#include "report/graphs/page/lines.js.inc"
#include "report/graphs/page/samples.js.inc"
#include "report/graphs/page/search.js.inc"
#include "report/graphs/page/table.js.inc"
#include "report/graphs/page/timeline.js.inc"

#include "report/graphs/page/main.js.inc"
	0
};

/* Writes the page up to a placeholder, and returns what follows it. */
static const char *write_up_to(const char *text, const char *placeholder, FILE *out)
{
	const char *found = strstr(text, placeholder);

	fwrite(text, 1, (size_t)(found - text), out);
	return found + strlen(placeholder);
}

void html_write(const struct profile *profile, const struct view_options *options, FILE *out)
{
	const char *rest = write_up_to((const char *)page, "/* STYLE */", out);

	fputs((const char *)style, out);
	rest = write_up_to(rest, "/* DATA */", out);
	page_data_write(profile, options, out);
	rest = write_up_to(rest, "/* SCRIPT */", out);
	fputs((const char *)script, out);
	fputs(rest, out);
}
