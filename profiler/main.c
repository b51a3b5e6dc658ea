/* The entry point, which dispatches to a subcommand. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>

#include "config.h"
#include "profiler/cli/options.h"
#include "profiler/commands/commands.h"

static int command_help(char **arguments);

static const struct command {
	const char *name;
	int (*run)(char **arguments);
	const char *purpose;
} commands[] = {
	{ "record", command_record, "sample a command or a running process" },
	{ "report", command_report, "turn profiles into a table, a flame graph or another format" },
	{ "diff", command_diff, "show what changed between two profiles" },
	{ "annotate", command_annotate, "show a function's hottest lines and instructions" },
	{ "top", command_top, "watch the hottest functions, live" },
	{ "stack", command_stack, "print every thread's stack, from a process or a core" },
	{ "inspect", command_inspect, "show a binary's unwind profiles" },
	{ "events", command_events, "list the events that can be sampled" },
	{ "doctor", command_doctor, "say what this user may profile, and what would allow more" },
	{ "help", command_help, "explain a command and its options" },
};

static void print_usage(FILE *out)
{
	fputs("Usage: unspool COMMAND [OPTIONS]\n\n"
	      "A sampling profiler that gives whole call stacks of programs as they were "
	      "shipped.\n\n",
	      out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].purpose);
	fputs("\nTo begin:  unspool record -o graph.html -- COMMAND\n"
	      "For more:  unspool help COMMAND\n",
	      out);
}

static int dispatch(char **arguments)
{
	const char *name = arguments[0];

	if (!name) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (strcmp(name, commands[i].name) == 0)
			return commands[i].run(arguments + 1);
	}
	if (strcmp(name, "--version") == 0) {
		puts(PACKAGE_STRING);
		return EXIT_SUCCESS;
	}
	if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
		print_usage(stdout);
		return EXIT_SUCCESS;
	}
	say("there is no command '%s'. `unspool --help` lists them", name);
	return EXIT_USAGE;
}

static int command_help(char **arguments)
{
	if (arguments[0] && arguments[1]) {
		say("help takes one command");
		return EXIT_USAGE;
	}
	if (arguments[0] && arguments[0][0] != '-')
		return dispatch((char *[]){ arguments[0], "--help", NULL });
	print_usage(stdout);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	int status;

	setlocale(LC_CTYPE, "");
	g_set_prgname("unspool");
	status = dispatch(argv + (argc > 0));
	if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
		say("cannot write to stdout: %s", g_strerror(errno));
		return EXIT_FAILURE;
	}
	return status;
}
