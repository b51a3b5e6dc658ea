#include <unistd.h>

#include "profiler/cli/live.h"
#include "profiler/cli/output_file.h"
#include "profiler/cli/outputs.h"
#include "profiler/cli/summary.h"
#include "profiler/commands/commands.h"

/* With a started command, 1 could be its own status. */
#define EXIT_OUR_FAILURE 125
#define UPDATE_INTERVAL_NS 190000000

struct record {
	struct outputs outputs;
	struct target_arguments target;
	struct view_arguments view;
	struct unwind_arguments unwind;
	char *stats_path;
	char **command;

	struct recording_options recording_options;
	struct pipeline_options pipeline_options;
	struct recording recording;
};

static bool read_arguments(struct record *record, char **arguments, GError **error)
{
	struct command_line line = {
		.synopsis = "record [OPTIONS] -- COMMAND...\n       unspool record [OPTIONS] -p "
			    "PID[,PID...]",
		.summary =
			"Samples a program with its threads and children, and writes its profile.",
		.examples = "  unspool record -o graph.html -- python3 job.py\n"
			    "  unspool record -o out.folded -p 1234 -d 10\n",
		.runs_command = true,
	};
	const GOptionEntry stats =
		TEXT_OPTION("stats", 0, &record->stats_path, "FILE", "Write the summary as JSON");

	outputs_add_options(&record->outputs, &line);
	target_arguments_add(&record->target, &line);
	view_arguments_add(&record->view, &line);
	unwind_arguments_add(&record->unwind, &line);
	unwind_arguments_add_stitch(&record->unwind, &line);
	command_line_add(&line, &stats, 1);
	record->command = command_line_parse(&line, arguments, error);
	if (!record->command ||
	    !target_arguments_read(&record->target, record->command, &record->recording_options,
				   error) ||
	    !unwind_arguments_read(&record->unwind, &record->pipeline_options, error) ||
	    !outputs_check(&record->outputs, DEFAULT_PROFILE, error) ||
	    (record->stats_path && !output_file_check(record->stats_path, error)))
		return false;
	record->recording_options.command_stdout_to_stderr = outputs_use_stdout(&record->outputs);
	outputs_choose_naming(&record->outputs, &record->view, &record->pipeline_options.naming);
	return true;
}

static void sample_until_done(struct record *record, struct profile *profile,
			      struct pipeline *pipeline)
{
	struct recording *recording = &record->recording;
	struct event_sink sink = pipeline_sink(pipeline);
	bool shows_progress = isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp();
	uint64_t shown_at = 0;

	while (recording_wait(recording, &sink, -1)) {
		uint64_t elapsed = monotonic_ns() - recording->start_time;

		if (elapsed - shown_at < UPDATE_INTERVAL_NS)
			continue;
		shown_at = elapsed;
		if (shows_progress)
			progress_show(pipeline_counts(pipeline), elapsed);
		if (!outputs_update(&record->outputs, profile))
			break;
	}
	recording_stop(recording, &sink);
	pipeline_finish(pipeline, recording->stop_time);
	if (shows_progress && shown_at)
		progress_erase();
}

static bool write_results(struct record *record, struct profile *profile,
			  const struct pipeline *pipeline)
{
	const struct recording *recording = &record->recording;
	struct view_options view = view_arguments_read(&record->view);
	struct summary summary =
		summary_of_recording(recording, pipeline_counts(pipeline), profile);
	g_autofree char *paths = outputs_list(&record->outputs);
	g_autoptr(GError) error = NULL;
	bool is_written;

	profile->duration_ns = MAX(profile->duration_ns, summary.duration_ns);
	profile->lost = summary.totals.lost_samples;
	is_written = outputs_write(&record->outputs, profile, &view);
	summary_print(&summary);
	pipeline_report_binaries(pipeline);
	if (record->stats_path && !summary_write_json(&summary, record->stats_path, &error))
		say("%s", error->message);
	if (is_written)
		say("wrote %s", paths);
	return is_written && !error;
}

/* May fail with no error set, having said why itself. */
static bool run(struct record *record, GError **error)
{
	g_autoptr(Profile) profile = recording_profile(&record->recording);
	struct pipeline *pipeline;
	struct event_sink sink;
	bool succeeded;

	if (!outputs_begin(&record->outputs, profile, error))
		return false;
	pipeline = live_pipeline(&record->recording, profile, record->pipeline_options);
	sink = pipeline_sink(pipeline);
	succeeded = recording_start(&record->recording, &sink, error);
	if (succeeded) {
		sample_until_done(record, profile, pipeline);
		succeeded = write_results(record, profile, pipeline);
	}
	pipeline_free(pipeline);
	return succeeded;
}

int command_record(char **arguments)
{
	struct record record = { 0 };
	g_autoptr(GError) error = NULL;
	bool is_valid = read_arguments(&record, arguments, &error);
	int failure = record.recording_options.command ? EXIT_OUR_FAILURE : EXIT_FAILURE, status;

	if (is_valid) {
		bool succeeded =
			recording_open(&record.recording, &record.recording_options, &error) &&
			run(&record, &error);
		bool could_not_start = error && record.recording.child.has_ended;

		if (error)
			say("%s", error->message);
		status = recording_close(&record.recording);
		if (!succeeded && !could_not_start)
			status = failure;
	} else {
		status = exit_with(error, failure);
	}
	outputs_clear(&record.outputs);
	target_arguments_clear(&record.target);
	unwind_arguments_clear(&record.unwind);
	g_free(record.stats_path);
	g_strfreev(record.command);
	return status;
}
