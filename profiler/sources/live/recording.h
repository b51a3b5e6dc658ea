/*
 * Runs a live recording: starts or attaches to the target, passes on its events, and decides when
 * to stop.
 */
#pragma once

#include "profiler/base/clock.h"
#include "profiler/sources/live/drain.h"
#include "profiler/target/child.h"
#include "profiler/target/cpu_time.h"
#include "report/model/profile.h"

struct recording_options {
	struct sampling sampling;
	/* A command to start. With -a or --cgroup, it only sets how long to record. */
	char **command;
	/* The ids of the processes or threads to attach to. */
	GArray *ids;
	const char *cgroup;
	/* 0 for no limit. */
	uint64_t duration_ns;
	bool command_stdout_to_stderr;
};

struct recording {
	struct recording_options options;
	struct sampler *sampler;
	struct drain *drain;
	struct child child;
	/* A struct watched_process for each attached process that has not exited. */
	GArray *watched;
	int signal_fd;
	/* CLOCK_MONOTONIC. */
	uint64_t start_time;
	uint64_t stop_time;
	/* The duration is over, so recording_close terminates a command that we started. */
	bool is_out_of_time;
	/* The main thread has a raised priority while a command starts. */
	bool has_raised_priority;
	uint64_t next_waiter_scan;
	uint64_t next_cpu_check;
	struct cpu_time cpu_at_start;
	uint64_t stolen_at_start;
	/* Set by recording_stop. */
	struct sampler_totals totals;
	struct cpu_time cpu_used;
	uint64_t stolen_ns;
};

/*
 * Does all the setup that can fail, but does not run the target. It blocks the signals that end a
 * recording, and SIGCHLD, for a signalfd, so call it before starting any thread. Call
 * recording_close after a failure too.
 */
bool recording_open(struct recording *recording, const struct recording_options *options,
		    GError **error);
bool recording_start(struct recording *recording, const struct event_sink *sink, GError **error);
/*
 * Waits a fraction of a second, or until `other_fd` (-1 for none) is readable, and passes on the
 * events that came. False once the recording should end.
 */
bool recording_wait(struct recording *recording, const struct event_sink *sink, int other_fd);
/* The losses and other counts up to now, with the samples that found the queue full. */
struct sampler_totals recording_totals(const struct recording *recording);
void recording_stop(struct recording *recording, const struct event_sink *sink);
/* Waits for a started command, and returns the status to exit with. */
int recording_close(struct recording *recording);

/* An empty profile that says what is being recorded, and how. */
struct profile *recording_profile(const struct recording *recording);
