#include "config.h"

#include <errno.h>
#include <signal.h>

#include "bench/results.h"
#include "profiler/base/error.h"
#include "profiler/cli/options.h"
#include "profiler/sources/perf_data/perf_data.h"

#define MAX_UNWINDERS 8
#define DEFAULT_ROUNDS 5

static bool read_file(struct corpus *corpus, const char *path, GError **error)
{
	FILE *in = fopen(path, "re");
	struct event_sink sink = corpus_sink(corpus);
	struct perf_data *data;
	bool is_read;

	if (!in)
		return fail(error, "cannot read %s: %s. To record a command, put -- before it",
			    path, g_strerror(errno));
	data = perf_data_open(in, path, NULL, error);
	is_read = data && perf_data_read(data, &sink, NULL, NULL, error);
	g_clear_pointer(&data, perf_data_free);
	fclose(in);
	return is_read;
}

static bool capture(struct corpus *corpus, struct target_arguments *target, char **command,
		    GError **error)
{
	struct event_sink sink = corpus_sink(corpus);
	struct recording_options options;
	struct recording recording;
	sigset_t mask;
	bool has_started;

	if (!target_arguments_read(target, command, &options, error))
		return false;
	options.command_stdout_to_stderr = true;
	/* BPF can capture several ranges of stack, but the other unwinders here read only one. */
	options.sampling.capture = CAPTURE_PERF;
	sigprocmask(SIG_BLOCK, NULL, &mask);
	has_started = recording_open(&recording, &options, error) &&
		      recording_start(&recording, &sink, error);
	while (has_started && recording_wait(&recording, &sink, -1))
		continue;
	if (has_started)
		recording_stop(&recording, &sink);
	recording_close(&recording);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return has_started;
}

struct arguments {
	gboolean as_json;
	gboolean lists_differences;
	char *rounds;
	char *baseline;
	char *only;
};

/* unspool comes first, as the others' stacks are compared with its. */
static const struct unwinder *const unwinders[MAX_UNWINDERS + 1] = {
	&unwinder_unspool,   &unwinder_baseline,	   &unwinder_uncached, &unwinder_prologue,
#ifdef HAVE_LIBUNWIND
	&unwinder_libunwind, &unwinder_libunwind_unmasked,
#endif
	&unwinder_libdw,     &unwinder_frame_pointer,
};

static bool check_names(const char *list, GError **error)
{
	g_auto(GStrv) names = g_strsplit(list ? list : "", ",", -1);
	g_autoptr(GPtrArray) known = g_ptr_array_new();
	g_autofree char *choices = NULL;

	for (const struct unwinder *const *each = unwinders; *each; each++)
		g_ptr_array_add(known, (char *)(*each)->name);
	g_ptr_array_add(known, NULL);
	choices = g_strjoinv(", ", (char **)known->pdata);
	for (char **name = names; *name; name++) {
		if (!g_strv_contains((const char **)known->pdata, *name))
			return fail_usage(error, "there is no unwinder %s. Choose from %s", *name,
					  choices);
	}
	return true;
}

/* Returns how many there are. */
static size_t choose_unwinders(const struct arguments *arguments, struct result *results)
{
	g_auto(GStrv) wanted = arguments->only ? g_strsplit(arguments->only, ",", -1) : NULL;
	size_t count = 0;

	for (const struct unwinder *const *each = unwinders; *each; each++) {
		bool is_wanted =
			!count || !wanted || g_strv_contains((const char **)wanted, (*each)->name);

		if (*each == &unwinder_baseline ? arguments->baseline != NULL : is_wanted)
			results[count++] = (struct result){ *each };
	}
	return count;
}

static void run(const struct corpus *corpus, const struct arguments *arguments, size_t rounds)
{
	struct result results[MAX_UNWINDERS];
	size_t count = choose_unwinders(arguments, results);

#ifndef HAVE_LIBUNWIND
	say("libunwind was left out of this build. Install it (Debian: libunwind-dev), and build "
	    "again");
#endif
	if (corpus->is_full)
		say("using only the first %zu MiB of snapshots", MAX_CORPUS_BYTES >> 20);
	measure(corpus, results, count, rounds, arguments->lists_differences ? stderr : NULL);
	(arguments->as_json ? results_print_json : results_print_table)(corpus, results, count,
									rounds);
}

int main(int argc, char **argv)
{
	struct command_line line = {
		.synopsis = "[OPTIONS] FILE | -- COMMAND... | -p PID -d TIME",
		.summary = "Replays the same snapshots through unspool and its peers, and times "
			   "them. FILE is from\n`perf record --call-graph dwarf`.",
		.examples =
			"  unspool-bench -- g++ -O2 -c big.cpp\n  unspool-bench --json perf.data\n",
	};
	struct arguments arguments = { 0 };
	uint64_t rounds = DEFAULT_ROUNDS;
	const GOptionEntry entries[] = {
		FLAG_OPTION("json", 0, &arguments.as_json, "Print JSON"),
		FLAG_OPTION("differences", 0, &arguments.lists_differences,
			    "List the stacks that differ from unspool's, on stderr"),
		TEXT_OPTION(
			"rounds", 0, &arguments.rounds, "N",
			"Time each unwinder N times (default: " G_STRINGIFY(DEFAULT_ROUNDS) ")"),
		TEXT_OPTION("baseline", 0, &arguments.baseline, "LIBRARY",
			    "Also time this other build of libunspool.so"),
		TEXT_OPTION("unwinders", 0, &arguments.only, "NAME[,NAME...]",
			    "Time only these, beside unspool"),
	};
	struct target_arguments target = { 0 };
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) operands = NULL;
	struct corpus corpus;
	bool is_live;

	g_set_prgname("unspool-bench");
	command_line_add(&line, entries, G_N_ELEMENTS(entries));
	target_arguments_add(&target, &line);
	operands = command_line_parse(&line, argv + (argc > 0), &error);
	is_live = g_strv_contains((const char **)argv, "--") || target.pid_lists ||
		  target.tid_lists || target.all_cpus || target.cgroup;
	if (operands && (!parse_number("--rounds", arguments.rounds, 1, 1000, &rounds, &error) ||
			 !check_names(arguments.only, &error) ||
			 (arguments.baseline && !baseline_load(arguments.baseline, &error))))
		g_clear_pointer(&operands, g_strfreev);
	corpus_init(&corpus, is_live);
	if (operands && is_live)
		capture(&corpus, &target, operands, &error);
	else if (operands && g_strv_length(operands) == 1)
		read_file(&corpus, operands[0], &error);
	else if (operands)
		fail_usage(&error, "give one perf.data, or `-- COMMAND`");
	corpus_finish(&corpus);
	if (!error && !corpus.samples->len)
		fail(&error, "there are no stack snapshots to unwind. Record for longer, and with "
			     "perf, use --call-graph dwarf");
	if (!error)
		run(&corpus, &arguments, rounds);
	g_free(arguments.rounds);
	g_free(arguments.baseline);
	g_free(arguments.only);
	corpus_clear(&corpus);
	target_arguments_clear(&target);
	return error ? exit_with(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
