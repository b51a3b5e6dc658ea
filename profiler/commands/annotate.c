/* `unspool annotate`: one function's source lines and instructions, with their shares. */
#include "profiler/annotate/annotation.h"
#include "profiler/cli/inputs.h"
#include "profiler/commands/commands.h"
#include "report/model/text.h"
#include "report/tables/function_search.h"

#define DEFAULT_LIMIT 10

struct annotate {
	struct inputs inputs;
	struct view_arguments view;
	char **source_directories;
	char *limit;
	gboolean is_full;
	gboolean writes_json;
	char **operands;
	struct annotation_options options;
};

static bool read_arguments(struct annotate *annotate, char **arguments, GError **error)
{
	struct command_line line = {
		.synopsis = "annotate [OPTIONS] FUNCTION [FILE...]",
		.summary = "Shows a function's source lines and instructions, the hottest first. "
			   "Self% is a share\n"
			   "of the samples in its own code, and Total% of those with its callees. "
			   "> marks a jump's\n"
			   "target. The default FILE is " DEFAULT_PROFILE ".",
		.examples = "  unspool annotate parse_header\n"
			    "  unspool annotate Cart::total perf.data --binaries ./release\n",
	};
	const GOptionEntry entries[] = {
		LIST_OPTION("source-dir", 0, &annotate->source_directories, "DIR",
			    "Look for source files here first"),
		FLAG_OPTION("full", 0, &annotate->is_full,
			    "Also show the code that lies far from any sample"),
		TEXT_OPTION("limit", 'n', &annotate->limit, "N",
			    "The most lines, and parts of each kind (default: " G_STRINGIFY(
				    DEFAULT_LIMIT) "; 0 for all)"),
		JSON_OPTION(&annotate->writes_json),
		VALUE_OPTION(&annotate->view.value),
	};

	command_line_add(&line, entries, G_N_ELEMENTS(entries));
	inputs_add_options(&annotate->inputs, &line);
	annotate->inputs.view = &annotate->view;
	annotate->inputs.pipeline.naming.with_inlines =
		annotate->inputs.pipeline.naming.with_lines = true;
	annotate->operands = command_line_parse(&line, arguments, error);
	if (!annotate->operands)
		return false;
	if (!annotate->operands[0] || !annotate->operands[0][0])
		return fail_usage(error, "annotate takes a function. `unspool report` lists them");
	annotate->options =
		(struct annotation_options){ .source_directories = annotate->source_directories,
					     .is_full = annotate->is_full,
					     .limit = annotate->writes_json ? 0 : DEFAULT_LIMIT };
	return parse_number("--limit", annotate->limit, 0, UINT32_MAX, &annotate->options.limit,
			    error) &&
	       check_directories("--source-dir", annotate->source_directories, error) &&
	       inputs_check(&annotate->inputs, error);
}

/* The one name, or what the user gave for several. Free it with g_free. */
static char *title_of(GHashTable *names, const char *wanted)
{
	g_autofree const char **list = (const char **)g_hash_table_get_keys_as_array(names, NULL);

	return plain_text(list[1] ? wanted : list[0]);
}

static void run(struct annotate *annotate, GError **error)
{
	char **paths = annotate->operands[1] ? annotate->operands + 1
					     : (char *[]){ DEFAULT_PROFILE, NULL };
	g_autoptr(Profile) profile = inputs_read(&annotate->inputs, paths, error);
	g_autoptr(GHashTable) names = NULL;
	g_autofree char *title = NULL;
	struct annotation *annotation;

	if (profile && annotate->inputs.drops_kernel)
		profile_drop_kernel(profile);
	if (!profile || !(names = find_function_names(profile, annotate->operands[0], error)))
		return;
	title = title_of(names, annotate->operands[0]);
	annotate->options.search =
		(struct recorded_search){ annotate->inputs.pipeline.folders,
					  annotate->inputs.directories, profile->start_time, true };
	annotation = annotation_new(profile, names, &annotate->options);
	if (!annotation->spots.lines->len && !annotation->spots.addresses->len)
		fail(error,
		     "the profile has no lines or addresses in %s. Use a .unspool file or a "
		     "perf.data",
		     title);
	else
		(annotate->writes_json ? annotation_write_json
				       : annotation_write_text)(annotation, title, stdout);
	annotation_free(annotation);
}

int command_annotate(char **arguments)
{
	struct annotate annotate = { 0 };
	g_autoptr(GError) error = NULL;

	if (read_arguments(&annotate, arguments, &error))
		run(&annotate, &error);
	inputs_clear(&annotate.inputs);
	view_arguments_clear(&annotate.view);
	g_strfreev(annotate.source_directories);
	g_free(annotate.limit);
	g_strfreev(annotate.operands);
	return error ? exit_with(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
