/* `unspool events`: lists the perf events that -e accepts. */
#include <stdio.h>

#include "profiler/cli/options.h"
#include "profiler/commands/commands.h"
#include "profiler/sources/perf/attributes.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf/tracefs.h"

static void print_event(void *context, const char *name, const char *description)
{
	const gboolean *only_working = context;
	bool opens = perf_event_opens(name);

	if (opens || !*only_working)
		printf("%-6s %-*s%s\n", opens ? "yes" : "no", description[0] ? 40 : 0, name,
		       description);
}

/* Closing a tracepoint's event takes tens of milliseconds, so one stands for all. */
static void print_tracepoints(bool only_working)
{
	g_auto(GStrv) names = tracepoints_list();
	bool opens = names[0] && perf_event_opens("sched:sched_switch");

	for (char **name = names; *name && (opens || !only_working); name++) {
		if (!g_str_has_prefix(*name, "ftrace:"))
			printf("%-6s %s\n", opens ? "yes" : "no", *name);
	}
}

int command_events(char **arguments)
{
	struct command_line line = {
		.synopsis = "events [OPTIONS]",
		.summary = "Lists the events that -e knows, and whether this user can sample each "
			   "here.",
	};
	gboolean only_working = false;
	const GOptionEntry entry =
		FLAG_OPTION("open", 0, &only_working, "List only those that open");
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) operands = NULL;

	command_line_add(&line, &entry, 1);
	operands = command_line_parse(&line, arguments, &error);
	if (operands && *operands)
		fail_usage(&error, "events takes no argument, but got '%s'", *operands);
	if (error)
		return exit_with(error, EXIT_FAILURE);
	printf("%-6s %s\n", "OPENS", "EVENT");
	perf_events_list(print_event, &only_working);
	print_tracepoints(only_working);
	return EXIT_SUCCESS;
}
