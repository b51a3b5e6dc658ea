/* The files named by -o, each with its format. */
#pragma once

#include "profiler/cli/options.h"
#include "profiler/cli/output_file.h"
#include "report/capture/capture.h"
#include "report/formats/formats.h"

struct output {
	char *path;
	const struct format *format;
	/* A .unspool file is written while the recording runs. */
	struct capture_writer *writer;
	struct output_file file;
};

struct outputs {
	GArray *list;
	/* Set by --format, for the next -o. */
	const struct format *next_format;
};

/* Makes the outputs the command line's `data`. */
void outputs_add_options(struct outputs *outputs, struct command_line *line);
void outputs_clear(struct outputs *outputs);
/* Returns the outputs with the files that they have open, and leaves ones that have not begun. */
struct outputs outputs_split(struct outputs *outputs);

/* Call these two after parsing. `path` is used if there was no -o. */
void outputs_default_to(struct outputs *outputs, const char *path);
bool outputs_check(struct outputs *outputs, GError **error);
bool outputs_use_stdout(const struct outputs *outputs);
bool outputs_need_timeline(const struct outputs *outputs);
/* Turns on inlined functions and source lines in `naming` if an output will show them. */
void outputs_choose_naming(const struct outputs *outputs, const struct view_arguments *view,
			   struct naming_options *naming);

/* For a profile that is still growing. Call outputs_update often, and outputs_write last. */
bool outputs_begin(struct outputs *outputs, struct profile *profile, GError **error);
/* False once a write has failed. */
bool outputs_update(struct outputs *outputs, struct profile *profile);

/* Writes as many as it can, and says what failed. */
bool outputs_write(struct outputs *outputs, const struct profile *profile,
		   const struct view_options *view);
/* The paths, separated by commas, for a message. Free it with g_free. */
char *outputs_list(const struct outputs *outputs);

#define output_at(outputs, index) (&g_array_index((outputs)->list, struct output, index))
