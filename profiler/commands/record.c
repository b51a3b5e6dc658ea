/* `unspool record`: samples a target, and writes or pushes its profiles. */
#include <inttypes.h>
#include <malloc.h>

#include "profiler/cli/live.h"
#include "profiler/cli/output_file.h"
#include "profiler/cli/outputs.h"
#include "profiler/cli/progress.h"
#include "profiler/cli/summary.h"
#include "profiler/commands/commands.h"
#include "profiler/continuous/pusher.h"
#include "profiler/continuous/series.h"
#include "profiler/target/proc.h"
#include "report/model/values.h"

/* We exit with a started command's status, so our own failure is 125, as in env and timeout. */
#define EXIT_OUR_FAILURE 125
#define UPDATE_INTERVAL_NS (190 * NS_PER_MS)
/* Names mostly come at once. If not, sampling goes on and the interval is written later. */
#define LONGEST_NAME_WAIT_NS (50 * NS_PER_MS)
#define SHORTEST_INTERVAL_NS (500 * NS_PER_MS)

/* An interval that has ended, and waits for its names. */
struct closed_interval {
	struct profile *profile;
	struct outputs outputs;
};

struct record {
	struct outputs outputs;
	struct target_arguments target;
	struct view_arguments view;
	struct unwind_arguments unwind;
	char *stats_path;
	char *every;
	char *keep;
	struct push_arguments push;
	char **command;

	struct recording_options recording_options;
	struct pipeline_options pipeline_options;
	struct recording recording;
	/* 0 and NULL without --every. */
	uint64_t interval_ns;
	struct series *series;
	struct pusher *pusher;
	/* The profile of the current interval. */
	struct profile *profile;
	/* Oldest first. */
	GQueue closed;
	/* The samples that earlier intervals lost. */
	uint64_t lost_before;
	/* How many intervals could not be written: in all, and since the last one that was. */
	unsigned unwritten;
	unsigned gap;
	bool has_failed;
};

static bool read_outputs(struct record *record, GError **error)
{
	const char *fallback = record->every ? DEFAULT_SERIES : DEFAULT_PROFILE;
	uint64_t keep = 0;

	if (!parse_time("--every", record->every, &record->interval_ns, error) ||
	    !parse_number("--keep", record->keep, 1, INT_MAX, &keep, error) ||
	    !push_arguments_read(&record->push, error))
		return false;
	if (record->every && record->interval_ns < SHORTEST_INTERVAL_NS)
		return fail_usage(error, "--every takes a time of 500ms or more");
	if (keep && !record->every)
		return fail_usage(error, "--keep needs --every");
	if (!record->push.url)
		outputs_default_to(&record->outputs, fallback);
	if (record->every && !(record->series = series_new(&record->outputs, keep, error)))
		return false;
	return outputs_check(&record->outputs, error) &&
	       (!record->stats_path || output_file_check(record->stats_path, error));
}

static bool read_arguments(struct record *record, char **arguments, GError **error)
{
	struct command_line line = {
		.synopsis = "record [OPTIONS] -- COMMAND...\n       unspool record [OPTIONS] -p "
			    "PID[,PID...]",
		.summary =
			"Samples a program with its threads and children, and writes its profile.",
		.examples = "  unspool record -o graph.html -- python3 job.py\n"
			    "  unspool record -o out.folded -p 1234 -d 10\n"
			    "  unspool record -p 1234 --every 60s --keep 60 -o '%H%M.unspool'\n",
		.runs_command = true,
	};
	const GOptionEntry entries[] = {
		TEXT_OPTION("stats", 0, &record->stats_path, "FILE", "Write the summary as JSON"),
		TEXT_OPTION("every", 0, &record->every, "TIME",
			    "Close a profile this often. -o is then a pattern for strftime"),
		TEXT_OPTION("keep", 0, &record->keep, "N", "Keep only the last N of them"),
	};

	outputs_add_options(&record->outputs, &line);
	target_arguments_add(&record->target, &line);
	view_arguments_add(&record->view, &line);
	unwind_arguments_add(&record->unwind, &line);
	unwind_arguments_add_stitch(&record->unwind, &line);
	command_line_add(&line, entries, G_N_ELEMENTS(entries));
	push_arguments_add(&record->push, &line);
	record->command = command_line_parse(&line, arguments, error);
	if (!record->command ||
	    !parse_frames(record->view.frames, &record->view.frames_view, error) ||
	    !target_arguments_read(&record->target, record->command, &record->recording_options,
				   error) ||
	    !unwind_arguments_read(&record->unwind, &record->pipeline_options, error) ||
	    !read_outputs(record, error))
		return false;
	record->recording_options.command_stdout_to_stderr = outputs_use_stdout(&record->outputs);
	outputs_choose_naming(&record->outputs, &record->view, &record->pipeline_options.naming);
	record->pipeline_options.naming.with_lines |= record->push.url != NULL;
	return true;
}

/* A full disk must not end continuous profiling, as there may be room again later. */
static void note_interval(struct record *record, const struct outputs *outputs, bool is_written)
{
	if (is_written && record->gap)
		say("writing works again, after a gap of %u intervals", record->gap);
	else if (!is_written && !record->gap)
		say("that interval is lost, but recording goes on");
	record->gap = is_written ? 0 : record->gap + 1;
	record->unwritten += !is_written;
	if (is_written)
		series_prune(record->series, outputs);
}

/* Writes the profile to the outputs, then queues it for --push or frees it. */
static void deliver(struct record *record, struct outputs *outputs, struct profile *profile)
{
	struct view_options view = view_arguments_read(&record->view);
	bool is_written = outputs_write(outputs, profile, &view);

	if (record->series)
		note_interval(record, outputs, is_written);
	else
		record->has_failed |= !is_written;
	if (record->pusher)
		pusher_add(record->pusher, profile);
	else
		profile_free(profile);
}

static void deliver_closed(struct record *record, struct pipeline *pipeline,
			   uint64_t longest_wait_ns)
{
	while (pipeline_complete_oldest(pipeline, longest_wait_ns)) {
		g_autofree struct closed_interval *interval = g_queue_pop_head(&record->closed);

		deliver(record, &interval->outputs, interval->profile);
		outputs_clear(&interval->outputs);
		/* The profile's names and stacks lay all over the heap, which glibc would keep. */
		malloc_trim(0);
	}
}

static void begin_next_interval(struct record *record, struct pipeline *pipeline)
{
	struct closed_interval closed = { record->profile };
	struct sampler_totals totals = recording_totals(&record->recording);

	closed.profile->lost = totals.lost_samples - record->lost_before;
	closed.profile->lost_releases = totals.lost_frees;
	record->lost_before += closed.profile->lost;
	if (closed.profile->lost)
		say("%" PRIu64 " samples were lost in the interval that has just ended",
		    closed.profile->lost);
	record->profile = profile_new_like(closed.profile);
	pipeline_move(pipeline, record->profile);
	closed.outputs = outputs_split(&record->outputs);
	g_queue_push_tail(&record->closed, g_memdup2(&closed, sizeof(closed)));
	deliver_closed(record, pipeline, LONGEST_NAME_WAIT_NS);
	series_name(record->series);
	/* What cannot be opened now is tried again when the interval ends. */
	outputs_begin(&record->outputs, record->profile, NULL);
}

static void sample_until_done(struct record *record, struct pipeline *pipeline)
{
	struct recording *recording = &record->recording;
	struct event_sink sink = pipeline_sink(pipeline);
	bool shows_progress = progress_is_wanted();
	uint64_t shown_at = 0, intervals = 0;

	while (!record->has_failed && recording_wait(recording, &sink, -1)) {
		uint64_t elapsed = monotonic_ns() - recording->start_time;

		if (record->series && elapsed / record->interval_ns > intervals) {
			intervals = elapsed / record->interval_ns;
			begin_next_interval(record, pipeline);
		}
		deliver_closed(record, pipeline, 0);
		if (elapsed - shown_at < UPDATE_INTERVAL_NS)
			continue;
		shown_at = elapsed;
		if (shows_progress)
			record_progress_show(pipeline_counts(pipeline), elapsed);
		if (record->profile->period_bytes)
			record->profile->lost_releases = recording_totals(recording).lost_frees;
		record->has_failed |=
			!outputs_update(&record->outputs, record->profile) && !record->series;
	}
	recording_stop(recording, &sink);
	pipeline_finish(pipeline, recording->stop_time);
	deliver_closed(record, pipeline, 0);
	status_line_erase();
}

static void write_results(struct record *record, const struct pipeline *pipeline)
{
	struct summary summary = summary_of_recording(&record->recording, pipeline_counts(pipeline),
						      record->profile);
	g_autofree char *paths = outputs_list(&record->outputs), *event = g_strdup(summary.event);
	g_autofree char *hidden = profile_list_hidden_values(record->profile);
	g_autoptr(GError) error = NULL;

	summary.event = event;
	record->profile->lost =
		summary.totals.lost_samples - MIN(record->lost_before, summary.totals.lost_samples);
	record->profile->lost_releases = summary.totals.lost_frees;
	deliver(record, &record->outputs, g_steal_pointer(&record->profile));
	summary_print(&summary);
	if (hidden[0] && !record->view.value)
		say("graphs and tables show %s. For the other values (%s), give --value", event,
		    hidden);
	pipeline_report_binaries(pipeline);
	if (record->stats_path && !summary_write_json(&summary, record->stats_path, &error))
		say("%s", error->message);
	if (record->unwritten)
		say("%u intervals could not be written", record->unwritten);
	if (!record->has_failed && !record->gap && paths[0])
		say("wrote %s%s", record->series ? "the last interval to " : "", paths);
	record->has_failed |= error || record->unwritten;
}

static bool start_pusher(struct record *record, GError **error)
{
	const struct recording_options *options = &record->recording_options;
	struct view_options view = view_arguments_read(&record->view);
	g_autofree char *target = NULL;

	if (options->ids->len)
		target = process_name(g_array_index(options->ids, int, 0));
	else if (options->cgroup)
		target = g_path_get_basename(options->cgroup);
	else if (options->command && options->sampling.scope == SCOPE_COMMAND)
		target = g_path_get_basename(options->command[0]);
	record->pusher = pusher_new(&record->push, target, &view, error);
	return record->pusher;
}

/* May return false without setting `error`, if it has printed the reason already. */
static bool run(struct record *record, GError **error)
{
	struct pipeline *pipeline;
	struct event_sink sink;

	record->profile = recording_profile(&record->recording);
	if (!view_arguments_select(&record->view, record->profile, "this recording", error) ||
	    (record->push.url && !start_pusher(record, error)) ||
	    !outputs_begin(&record->outputs, record->profile, error))
		return false;
	pipeline = live_pipeline(&record->recording, record->profile, record->pipeline_options);
	sink = pipeline_sink(pipeline);
	record->has_failed = !recording_start(&record->recording, &sink, error);
	if (!record->has_failed) {
		sample_until_done(record, pipeline);
		write_results(record, pipeline);
	}
	pipeline_free(pipeline);
	return !record->has_failed;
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
		if (record.pusher)
			succeeded &= pusher_finish(record.pusher);
		status = recording_close(&record.recording);
		if (!succeeded && !could_not_start)
			status = failure;
	} else {
		status = exit_with(error, failure);
	}
	g_clear_pointer(&record.series, series_free);
	outputs_clear(&record.outputs);
	profile_free(record.profile);
	push_arguments_clear(&record.push);
	g_free(record.every);
	g_free(record.keep);
	target_arguments_clear(&record.target);
	view_arguments_clear(&record.view);
	unwind_arguments_clear(&record.unwind);
	g_free(record.stats_path);
	g_strfreev(record.command);
	return status;
}
