#include "config.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <signal.h>

#include "bench/measure.h"
#include "profiler/base/error.h"
#include "profiler/cli/options.h"
#include "profiler/sources/perf_data/perf_data.h"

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

static double ns_per_frame(const struct result *result, enum memory memory)
{
	return (double)result->total_ns[memory] / (double)MAX(result->frames, 1);
}

static double samples_per_second(const struct result *result, enum memory memory, double samples)
{
	return samples * 1e9 / (double)MAX(result->total_ns[memory], 1);
}

static void print_json(const struct corpus *corpus, const struct result *results, size_t count)
{
	double samples = corpus->samples->len;
	json_t *rows = json_array();
	json_auto_t *root =
		json_pack("{sI so}", "samples", (json_int_t)corpus->samples->len, "results", rows);

	for (const struct result *result = results; result < results + count; result++) {
		for (enum memory memory = 0; memory < MEMORY_KINDS; memory++)
			json_array_append_new(
				rows,
				json_pack("{ss ss sf sI sf sI sI sf sf sI}", "unwinder",
					  result->unwinder->name, "memory",
					  memory == MEMORY_HOT ? "hot" : "cold", "ns_per_frame",
					  ns_per_frame(result, memory), "frames",
					  (json_int_t)result->frames, "agree",
					  (double)result->equal / samples, "shorter",
					  (json_int_t)result->shorter, "different",
					  (json_int_t)result->different, "samples_per_second",
					  samples_per_second(result, memory, samples),
					  "first_pass_seconds", (double)result->first_pass_ns / 1e9,
					  "memory_bytes", (json_int_t)result->memory_bytes));
	}
	json_dumpf(root, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
	putchar('\n');
}

static void print_table(const struct corpus *corpus, const struct result *results, size_t count)
{
	double samples = corpus->samples->len;

	printf("%.0f samples, with %.1f frames and %.0f bytes each\n\n", samples,
	       (double)results->frames / samples, (double)corpus->bytes / samples);
	printf("%17s%20s%22s\n", "", "ns a frame", "samples a second");
	printf("%-17s%10s%10s%11s%11s%12s%10s%9s\n", "Unwinder", "hot", "cold", "hot", "cold",
	       "First pass", "Memory", "Agree");
	for (const struct result *result = results; result < results + count; result++)
		printf("%-17s%10.2f%10.2f%11.0f%11.0f%9.1f ms%6.1f MiB%8.2f%%\n",
		       result->unwinder->name, ns_per_frame(result, MEMORY_HOT),
		       ns_per_frame(result, MEMORY_COLD),
		       samples_per_second(result, MEMORY_HOT, samples),
		       samples_per_second(result, MEMORY_COLD, samples),
		       (double)result->first_pass_ns / 1e6,
		       (double)result->memory_bytes / (1 << 20),
		       100 * (double)result->equal / samples);
}

static void run(const struct corpus *corpus, bool as_json, bool lists_differences)
{
	struct result results[] = {
		{ &unwinder_unspool },	 { &unwinder_uncached },      { &unwinder_prologue },
#ifdef HAVE_LIBUNWIND
		{ &unwinder_libunwind },
#endif
		{ &unwinder_libdw },	 { &unwinder_frame_pointer },
	};

#ifndef HAVE_LIBUNWIND
	say("libunwind was left out of this build. Install it (Debian: libunwind-dev), and build "
	    "again");
#endif
	if (corpus->is_full)
		say("using only the first %zu MiB of snapshots", MAX_CORPUS_BYTES >> 20);
	measure(corpus, results, G_N_ELEMENTS(results), lists_differences ? stderr : NULL);
	(as_json ? print_json : print_table)(corpus, results, G_N_ELEMENTS(results));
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
	gboolean as_json = false, lists_differences = false;
	const GOptionEntry entries[] = {
		FLAG_OPTION("json", 0, &as_json, "Print JSON"),
		FLAG_OPTION("differences", 0, &lists_differences,
			    "List the stacks that differ from unspool's, on stderr"),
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
	is_live = g_strv_contains((const char **)argv, "--") || target.pid_lists;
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
		run(&corpus, as_json, lists_differences);
	corpus_clear(&corpus);
	target_arguments_clear(&target);
	return error ? exit_with(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
