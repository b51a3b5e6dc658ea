/* Every format that a profile can be written in. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

struct format {
	const char *name;
	const char *ending;
	/* The format has samples in time order, so the profile must keep each one. */
	bool needs_timeline;
	/* The format has source lines whether or not --lines was given. */
	bool holds_lines;
	/* The format can show a profile against a baseline, for `unspool diff`. */
	bool shows_changes;
	/* The caller checks the stream for errors. */
	void (*write)(const struct profile *profile, const struct view_options *options, FILE *out);
};

/* Each returns NULL if there is no such format. */
const struct format *format_by_name(const char *name);
const struct format *format_by_ending(const char *path);
/* The formats' names or file endings, with commas, for a message. Free it with g_free. */
char *format_list(bool endings);
