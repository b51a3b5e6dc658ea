/* `unspool top`: a live view of the hottest functions. */
#include "config.h"

#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/cli/live.h"
#include "profiler/cli/options.h"
#include "profiler/commands/commands.h"

#ifdef HAVE_NCURSES

#include <malloc.h>

#include "profiler/top/screen.h"

#define REFRESH_NS UINT64_C(1000000000)
/* The first view comes sooner. */
#define FIRST_REFRESH_NS UINT64_C(600000000)
/* The samples that come meanwhile must fit the queue. */
#define LONGEST_NAME_WAIT_NS (50 * NS_PER_MS)
/* A profile remembers each stack, address and thread that it has seen. Past this, a new one begins.
 */
#define MOST_REMEMBERED 50000

struct top {
	struct target_arguments target;
	struct view_arguments view;
	struct unwind_arguments unwind;
	char **command;
	struct recording_options recording_options;
	struct pipeline_options pipeline_options;
	struct recording recording;
	struct profile *profile;
	/* The one before, until the pipeline is done with it, or NULL. */
	struct profile *closed;
};

static bool read_arguments(struct top *top, char **arguments, GError **error)
{
	struct command_line line = {
		.synopsis = "top [OPTIONS] -p PID[,PID...]",
		.summary = "Shows the hottest functions of a running program, live. The keys are "
			   "on its last line.",
		.examples = "  unspool top -p 1234\n",
		.runs_command = true,
	};

	target_arguments_add(&top->target, &line);
	view_arguments_add(&top->view, &line);
	unwind_arguments_add(&top->unwind, &line);
	unwind_arguments_add_stitch(&top->unwind, &line);
	top->command = command_line_parse(&line, arguments, error);
	if (!top->command || !parse_frames(top->view.frames, &top->view.frames_view, error) ||
	    !target_arguments_read(&top->target, top->command, &top->recording_options, error) ||
	    !unwind_arguments_read(&top->unwind, &top->pipeline_options, error))
		return false;

	top->pipeline_options.naming.with_inlines = !top->view.no_inline;
	top->pipeline_options.naming.with_lines = top->view.lines;
	return (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) ||
	       fail(error,
		    "top needs a terminal. In a script, use `unspool record` and `unspool report`");
}

static void renew_profile(struct top *top, struct pipeline *pipeline)
{
	const struct profile *profile = top->profile;

	if (top->closed && pipeline_complete_oldest(pipeline, 0)) {
		g_clear_pointer(&top->closed, profile_free);
		malloc_trim(0);
	}
	if (top->closed || profile->stacks->len + profile->locations->len + profile->threads->len <
				   MOST_REMEMBERED)
		return;
	top->closed = top->profile;
	top->profile = profile_new_like(top->closed);
	pipeline_move(pipeline, top->profile);
}

static void watch(struct top *top, struct pipeline *pipeline, struct screen *screen)
{
	struct event_sink sink = pipeline_sink(pipeline);
	uint64_t shown_at = monotonic_ns(), due = shown_at + FIRST_REFRESH_NS;

	while (recording_wait(&top->recording, &sink, STDIN_FILENO) && screen_take_keys(screen)) {
		uint64_t now = monotonic_ns();

		if (now < due || !pipeline_wait_for_names(pipeline, LONGEST_NAME_WAIT_NS))
			continue;
		screen_add(screen, top->profile, now - shown_at, pipeline_counts(pipeline));
		profile_clear_samples(top->profile);
		renew_profile(top, pipeline);
		shown_at = now;
		due = monotonic_ns() + REFRESH_NS;
	}
	recording_stop(&top->recording, &sink);
}

static bool run(struct top *top, GError **error)
{
	struct profile *profile = top->profile = recording_profile(&top->recording);
	struct pipeline *pipeline = live_pipeline(&top->recording, profile, top->pipeline_options);
	struct view_options view = view_arguments_read(&top->view);
	struct event_sink sink = pipeline_sink(pipeline);
	struct screen *screen = NULL;

	if (view_arguments_select(&top->view, profile, "this recording", error) &&
	    recording_start(&top->recording, &sink, error))
		screen = screen_open(profile, &view, error);
	if (screen) {
		watch(top, pipeline, screen);
		screen_close(screen);
	}
	pipeline_free(pipeline);
	profile_free(top->profile);
	profile_free(top->closed);
	/* Have recording_close terminate a command that we started. */
	top->recording.is_out_of_time = true;
	return screen;
}

int command_top(char **arguments)
{
	struct top top = { 0 };
	g_autoptr(GError) error = NULL;
	int status = EXIT_SUCCESS;

	if (read_arguments(&top, arguments, &error)) {
		if (recording_open(&top.recording, &top.recording_options, &error))
			run(&top, &error);
		status = recording_close(&top.recording);
	}
	target_arguments_clear(&top.target);
	view_arguments_clear(&top.view);
	unwind_arguments_clear(&top.unwind);
	g_strfreev(top.command);
	return error ? exit_with(error, EXIT_FAILURE) : status;
}

#else

int command_top(char **arguments G_GNUC_UNUSED)
{
	say("top was left out of this build. Install ncurses (Debian: libncurses-dev), and build "
	    "again");
	return EXIT_FAILURE;
}

#endif
