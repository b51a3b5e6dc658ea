/* `unspool stack`: prints every thread's stack, from a process or a core file. */
#include <stdio.h>

#include "profiler/base/error.h"
#include "profiler/cli/options.h"
#include "profiler/commands/commands.h"
#include "profiler/stack/sources.h"
#include "profiler/target/proc.h"

/* A descendant that cannot be read, as one that has just ended, is left out. */
static void print_family(GArray *family, const struct pipeline_options *options,
			 const struct listing_style *style, GError **error)
{
	guint asked_count = family->len;

	if (!proc_prepare(error))
		return;
	add_descendants(family);
	for (guint i = 0; i < family->len && !*error; i++) {
		int pid = g_array_index(family, int, i);
		g_autoptr(GError) child_error = NULL;

		if (family->len > 1 && !style->json)
			printf("%sProcess %d\n\n", i ? "\n" : "", pid);
		if (!print_process(pid, options, style, i < asked_count ? error : &child_error) &&
		    child_error)
			say("leaving out a child: %s", child_error->message);
	}
}

int command_stack(char **arguments)
{
	struct command_line line = {
		.synopsis = "stack [OPTIONS] [-p] PID | --core FILE",
		.summary = "Prints every thread's stack, innermost frame first, and any deadlock "
			   "of mutexes.",
		.examples = "  unspool stack 1234\n  unspool stack --core core.1234\n",
	};
	g_autofree char *core = NULL, *program = NULL, *frames = NULL;
	json_auto_t *json = json_pack("{s[] s[]}", "threads", "deadlocks");
	struct listing_style style = { 0 };
	gboolean no_inline = false, writes_json = false;
	g_auto(GStrv) pid_lists = NULL;
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(int));
	const GOptionEntry entries[] = {
		LIST_OPTION("pid", 'p', &pid_lists, "PID[,PID...]",
			    "These processes, and their descendants"),
		TEXT_OPTION("core", 0, &core, "FILE", "Read a core file in place of a process"),
		TEXT_OPTION("exe", 0, &program, "FILE",
			    "The core's program, if it has moved or the core does not name it"),
		FLAG_OPTION("no-inline", 0, &no_inline, "Leave out inlined functions"),
		FRAMES_OPTION(&frames),
		JSON_OPTION(&writes_json),
	};
	struct unwind_arguments unwind = { 0 };
	struct pipeline_options options = { .naming.with_lines = true };
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) operands = NULL;
	uint64_t pid = 0;

	command_line_add(&line, entries, G_N_ELEMENTS(entries));
	unwind_arguments_add(&unwind, &line);
	operands = command_line_parse(&line, arguments, &error);
	if (operands && (g_strv_length(operands) + !!core + !!pid_lists != 1 || (program && !core)))
		fail_usage(&error, "stack takes one process id, -p PID or --core FILE");
	style.json = writes_json ? json : NULL;
	options.is_live = !core;
	options.naming.with_inlines = !no_inline;
	if (operands && !error && unwind_arguments_read(&unwind, &options, &error) &&
	    parse_frames(frames, &style.view, &error) && parse_ids("-p", pid_lists, pids, &error) &&
	    parse_number("stack", operands[0], 1, INT_MAX, &pid, &error)) {
		if (core)
			print_core(core, program, &options, &style, &error);
		else if (pid_lists)
			print_family(pids, &options, &style, &error);
		else
			print_process((int)pid, &options, &style, &error);
	}
	if (writes_json && !error) {
		json_dumpf(json, stdout, JSON_COMPACT);
		putchar('\n');
	}
	unwind_arguments_clear(&unwind);
	return error ? exit_with(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
