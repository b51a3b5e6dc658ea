/* The files that `report`, `diff` and `annotate` read, and the options that filter them. */
#pragma once

#include "profiler/cli/options.h"
#include "profiler/cli/progress.h"
#include "profiler/cli/summary.h"
#include "profiler/names/late_names.h"
#include "report/model/merge.h"

struct inputs {
	/* The options' text, not yet parsed. */
	char **pids;
	char **tids;
	char *from;
	char *to;
	char *focus;
	char *ignore;
	char *comm;
	char *event;
	gboolean takes_descendants;
	/* The caller applies it, with profile_drop_kernel. */
	gboolean drops_kernel;
	char **binary_directories;
	struct unwind_arguments unwind;

	const struct view_arguments *view;
	struct filter filter;
	struct pipeline_options pipeline;
	/* Those of --binaries and --debug-dir together, or NULL. */
	char **directories;
	/* NULL if there is nowhere to look for names. */
	struct late_namer *late_namer;
	bool needs_timeline;
	/* Totals over every perf.data that was unwound. */
	struct summary summary;
	struct read_progress progress;
	bool has_listed_values;
	bool has_mentioned_identities;
};

void inputs_add_options(struct inputs *inputs, struct command_line *line);
void inputs_clear(struct inputs *inputs);
/* Call it after command_line_parse: converts and validates the options. */
bool inputs_check(struct inputs *inputs, GError **error);
/* Merges and filters the files. "-" is stdin. */
struct profile *inputs_read(struct inputs *inputs, char **paths, GError **error);
