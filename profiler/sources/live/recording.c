#include "profiler/sources/live/recording.h"

#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "profiler/sources/bpf/bpf_sampler.h"
#include "profiler/sources/live/attach.h"
#include "profiler/sources/live/priority.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/target/blocked.h"
#include "profiler/target/proc.h"
#include "profiler/target/watch.h"
#include "report/model/values.h"

/* By then a command has mapped its interpreter, even through a wrapper script. */
#define COMMAND_START_NS (100 * NS_PER_MS)
#define MAX_POLL_MS 200
/* A thread that is off-CPU for longer than this is snapshotted while it is still blocked. */
#define LONG_WAIT_NS NS_PER_SECOND

#define CPU_CHECK_INTERVAL_NS (150 * NS_PER_MS)
#define PATIENCE_MS 3000

enum { POLL_SIGNALS, POLL_DRAIN, POLL_OTHER, POLL_PIDS };

static int take_over_signals(sigset_t *mask_before)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD };
	struct sigaction hangup;
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		sigaddset(&signals, numbers[i]);
	/* Under nohup, SIGHUP stays ignored. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
		sigdelset(&signals, SIGHUP);
	/* If we inherited SIG_IGN, the kernel would reap the command and discard its status. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, mask_before);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool fork_command(struct recording *recording, const struct preload *preload,
			 const sigset_t *signal_mask, GError **error)
{
	g_auto(GStrv) environment = preload ? preload_environment(preload) : g_get_environ();

	return child_fork(&recording->child,
			  &(struct launch){ recording->options.command, environment, *signal_mask,
					    recording->options.command_stdout_to_stderr },
			  error);
}

bool recording_open(struct recording *recording, const struct recording_options *options,
		    GError **error)
{
	g_autoptr(Preload) preload = NULL;
	sigset_t mask_before;

	*recording = (struct recording){ .options = *options };
	recording->watched = g_array_new(false, false, sizeof(struct watched_process));
	g_array_set_clear_func(recording->watched, (GDestroyNotify)watched_close);
	recording->signal_fd = take_over_signals(&mask_before);

	if (options->command && options->sampling.alloc_interval &&
	    !(preload = preload_new(&options->sampling, options->command[0], error)))
		return false;
	if (options->command && !fork_command(recording, preload, &mask_before, error))
		return false;
	/* After the fork: the command must not inherit these. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (!proc_prepare(error))
		return false;
	for (guint i = 0; options->sampling.scope == SCOPE_PROCESSES && i < options->ids->len;
	     i++) {
		int pid = g_array_index(options->ids, int, i);
		struct watched_process process;

		if (!process_check(pid, error))
			return false;
		process = watch_process(pid);
		g_array_append_val(recording->watched, process);
	}
	recording->sampler = sampler_new(&options->sampling, g_steal_pointer(&preload), error);
	return recording->sampler && (options->sampling.scope != SCOPE_PROCESSES ||
				      attach_prepare(recording->sampler, options->ids, error));
}

static void send_to_sink(const struct recording *recording, GPtrArray *events,
			 const struct event_sink *sink)
{
	for (guint i = 0; i < events->len; i++) {
		struct event *event = events->pdata[i];

		if (event->kind == EVENT_SAMPLE && event->time < recording->start_time &&
		    event->sample.role == ROLE_RUNNING)
			event_free(event);
		else
			sink->add(sink->context, event);
	}
	g_ptr_array_unref(events);
}

/* Of the command's processes: those that we have reaped, and those that still run. */
static struct cpu_time cpu_time_of_command(const struct child *child)
{
	struct cpu_time sum = cpu_time_of_children(), rest;
	g_autoptr(GArray) family = NULL;

	if (child->has_ended && !child->has_left_orphans)
		return sum;
	family = child_descendants();
	rest = cpu_time_of_processes(family);
	return (struct cpu_time){ sum.user_ns + rest.user_ns, sum.system_ns + rest.system_ns };
}

static struct cpu_time cpu_time_so_far(const struct recording *recording)
{
	switch (recording->options.sampling.scope) {
	case SCOPE_COMMAND:
		return cpu_time_of_command(&recording->child);
	case SCOPE_PROCESSES:
		return cpu_time_of_processes(recording->options.ids);
	case SCOPE_THREADS:
		return cpu_time_of_threads(recording->options.ids);
	default:
		return (struct cpu_time){ 0 };
	}
}

static bool follow_target(struct recording *recording, const struct event_sink *sink,
			  GError **error)
{
	const struct recording_options *options = &recording->options;

	switch (options->sampling.scope) {
	case SCOPE_COMMAND:
		return sampler_follow(recording->sampler, recording->child.pid,
				      recording->child.pid, true, error);
	case SCOPE_PROCESSES:
		return attach_processes(recording->sampler, options->ids, sink, error);
	case SCOPE_THREADS:
		return attach_threads(recording->sampler, options->ids, sink, error);
	default:
		return attach_cpus(recording->sampler, options->cgroup, sink, error);
	}
}

static void start_clocks(struct recording *recording)
{
	recording->cpu_at_start =
		recording->options.command ? cpu_time_of_children() : cpu_time_so_far(recording);
	recording->stolen_at_start = stolen_ns();
	recording->start_time = monotonic_ns();
}

bool recording_start(struct recording *recording, const struct event_sink *sink, GError **error)
{
	recording->drain = drain_start(recording->sampler);
	start_clocks(recording);
	if (!follow_target(recording, sink, error))
		return false;
	/* The samples from before an interpreter was found lack its frames. */
	if (chain_plans_has_any(recording->sampler->chain_plans))
		start_clocks(recording);
	if (!recording->options.command)
		return true;
	/*
	 * Samples lack language frames until this thread has seen the command map its interpreter.
	 * A policy or nice value that the user chose is left alone.
	 */
	if (sched_getscheduler(0) == SCHED_OTHER && getpriority(PRIO_PROCESS, 0) == 0) {
		priority_raise();
		recording->has_raised_priority = true;
	}
	return child_exec(&recording->child, error);
}

static void end_raised_priority(struct recording *recording)
{
	if (recording->has_raised_priority)
		priority_reset();
	recording->has_raised_priority = false;
}

/*
 * BPF snapshots a wait only when it ends, which may be never. This snapshots, through /proc, the
 * threads that have been blocked for `least_ns`.
 */
static void sample_long_waits(struct recording *recording, uint64_t least_ns,
			      const struct event_sink *sink)
{
	struct sampler *sampler = recording->sampler;
	g_autoptr(GArray) waiters = NULL;

	if (!sampler->bpf || !sampler->sampling.counts_waiting)
		return;
	waiters = bpf_sampler_new_waiters(sampler->bpf, monotonic_ns() - least_ns);
	sampler_snapshot_blocked(sampler, waiters, sink);
	recording->next_waiter_scan = monotonic_ns() + LONG_WAIT_NS;
}

static bool follow_again(struct recording *recording, GError **error)
{
	const struct recording_options *options = &recording->options;
	g_autoptr(GArray) family = NULL;

	switch (options->sampling.scope) {
	case SCOPE_COMMAND:
		family = child_descendants();
		return attach_processes(recording->sampler, family, NULL, error);
	case SCOPE_PROCESSES:
	case SCOPE_THREADS:
		return follow_target(recording, NULL, error);
	default:
		return true;
	}
}

static void follow_new_cpus(struct recording *recording)
{
	g_autoptr(GError) error = NULL;

	recording->next_cpu_check = monotonic_ns() + CPU_CHECK_INTERVAL_NS;
	if (!sampler_has_new_cpus(recording->sampler))
		return;
	drain_stop(recording->drain);
	if (!sampler_add_cpus(recording->sampler, &error) || !follow_again(recording, &error))
		say("a CPU has come online, and is not sampled: %s", error->message);
	drain_resume(recording->drain);
}

static bool target_has_ended(struct recording *recording)
{
	const GArray *ids = recording->options.ids;
	enum scope scope = recording->options.sampling.scope;

	/* With -d, a command that has put itself in the background is followed there. */
	if (recording->options.command)
		return child_poll(&recording->child) &&
		       !(recording->child.has_left_orphans && recording->options.duration_ns &&
			 scope == SCOPE_COMMAND);
	for (guint i = 0; scope == SCOPE_THREADS && i < ids->len; i++) {
		if (thread_is_alive(g_array_index(ids, int, i)))
			return false;
	}
	return scope == SCOPE_THREADS || (scope == SCOPE_PROCESSES && !recording->watched->len);
}

/* Returns whether a signal asks us to end. A started command gets it too. */
static bool handle_signals(struct recording *recording)
{
	struct signalfd_siginfo received;
	bool must_end = false;

	while (read(recording->signal_fd, &received, sizeof(received)) == sizeof(received)) {
		if (received.ssi_signo == SIGCHLD)
			continue;
		must_end = true;
		/* A terminal's signal (SI_KERNEL) has reached the whole process group already. */
		if (recording->child.pid && !recording->child.has_ended &&
		    received.ssi_code != SI_KERNEL)
			child_signal(&recording->child, (int)received.ssi_signo);
	}
	return must_end;
}

static int poll_timeout_ms(struct recording *recording)
{
	uint64_t duration = recording->options.duration_ns;
	uint64_t left = duration - MIN(duration, monotonic_ns() - recording->start_time);

	recording->is_out_of_time |= duration && !left;
	return duration ? (int)MIN((left + NS_PER_MS - 1) / NS_PER_MS, MAX_POLL_MS) : MAX_POLL_MS;
}

bool recording_wait(struct recording *recording, const struct event_sink *sink, int other_fd)
{
	GArray *watched = recording->watched;
	g_autofree struct pollfd *fds = g_new0(struct pollfd, POLL_PIDS + watched->len);
	GPtrArray *events;

	if (monotonic_ns() > recording->start_time + COMMAND_START_NS)
		end_raised_priority(recording);
	drain_hurry(recording->drain,
		    sink->wants_short_rounds && sink->wants_short_rounds(sink->context));
	fds[POLL_SIGNALS].fd = recording->signal_fd;
	fds[POLL_DRAIN].fd = drain_fd(recording->drain);
	fds[POLL_OTHER].fd = other_fd;
	for (guint i = 0; i < watched->len; i++)
		fds[POLL_PIDS + i].fd = g_array_index(watched, struct watched_process, i).fd;
	for (guint i = 0; i < POLL_PIDS + watched->len; i++)
		fds[i].events = POLLIN;
	poll(fds, POLL_PIDS + watched->len, poll_timeout_ms(recording));

	for (guint i = watched->len; i-- > 0;) {
		if (watched_has_ended(&g_array_index(watched, struct watched_process, i),
				      fds[POLL_PIDS + i].revents))
			g_array_remove_index_fast(watched, i);
	}
	if ((fds[POLL_SIGNALS].revents && handle_signals(recording)) ||
	    poll_timeout_ms(recording) == 0 || target_has_ended(recording))
		return false;
	if (monotonic_ns() >= recording->next_waiter_scan)
		sample_long_waits(recording, LONG_WAIT_NS, sink);
	events = drain_take(recording->drain);
	if (events) {
		send_to_sink(recording, events, sink);
		sink->end_round(sink->context);
		drain_set_held(recording->drain,
			       sink->held_bytes ? sink->held_bytes(sink->context) : 0);
	}
	if (monotonic_ns() >= recording->next_cpu_check)
		follow_new_cpus(recording);
	if (recording->sampler->preload)
		preload_check_processes(recording->sampler->preload);
	return true;
}

struct sampler_totals recording_totals(const struct recording *recording)
{
	struct sampler_totals totals = sampler_totals(recording->sampler);

	totals.lost_samples += drain_dropped(recording->drain);
	return totals;
}

void recording_stop(struct recording *recording, const struct event_sink *sink)
{
	struct cpu_time start = recording->cpu_at_start, end;

	end_raised_priority(recording);
	sample_long_waits(recording, 0, sink);
	sampler_stop(recording->sampler);
	recording->stop_time = monotonic_ns();
	recording->stolen_ns =
		MAX(stolen_ns(), recording->stolen_at_start) - recording->stolen_at_start;
	end = cpu_time_so_far(recording);
	recording->cpu_used =
		(struct cpu_time){ end.user_ns - MIN(start.user_ns, end.user_ns),
				   end.system_ns - MIN(start.system_ns, end.system_ns) };
	if (recording->sampler->bpf)
		bpf_sampler_detach(recording->sampler->bpf);
	drain_stop(recording->drain);
	recording->totals = recording_totals(recording);
	send_to_sink(recording, drain_take(recording->drain), sink);
}

static void mention_orphans(const struct recording *recording)
{
	g_autoptr(GArray) orphans = child_descendants();
	int first = orphans->len ? g_array_index(orphans, int, 0) : 0;
	g_autofree char *name = first ? process_name(first) : NULL;

	if (name && recording->options.duration_ns)
		say("the command has left %s (%d) running in the background", name, first);
	else if (name)
		say("the command has left %s (%d) running in the background, and the recording "
		    "ended "
		    "with the command. To follow it, give -d, or use -p %d",
		    name, first, first);
}

static int wait_for_command(struct recording *recording)
{
	struct child *child = &recording->child;
	struct pollfd signals = { .fd = recording->signal_fd, .events = POLLIN };
	uint64_t complain_at = monotonic_ns() + PATIENCE_MS * NS_PER_MS;
	bool is_ended_by_us = false, had_ended = child->has_ended;

	while (!child_poll(child)) {
		int limit = poll_timeout_ms(recording);

		if (recording->is_out_of_time && !is_ended_by_us)
			is_ended_by_us = child_signal(child, SIGTERM);
		if (monotonic_ns() >= complain_at) {
			say("waiting for '%s' (%d) to end", child->name, child->pid);
			complain_at = UINT64_MAX;
		}
		poll(&signals, 1, is_ended_by_us ? PATIENCE_MS : limit);
		handle_signals(recording);
	}
	if (had_ended && child->has_left_orphans &&
	    recording->options.sampling.scope == SCOPE_COMMAND)
		mention_orphans(recording);
	return is_ended_by_us && child->status == 128 + SIGTERM ? 0 : child->status;
}

int recording_close(struct recording *recording)
{
	int status = 0;

	if (recording->drain) {
		drain_stop(recording->drain);
		drain_free(recording->drain);
	}
	g_clear_pointer(&recording->sampler, sampler_free);
	child_abandon(&recording->child);
	if (recording->child.pid)
		status = wait_for_command(recording);
	g_array_unref(recording->watched);
	close(recording->signal_fd);
	return status;
}

static char *describe_target(const struct recording *recording)
{
	const struct recording_options *options = &recording->options;
	GString *title;

	if (options->sampling.scope >= SCOPE_CGROUP)
		return g_strdup(options->cgroup ?: "the whole machine");
	if (options->command)
		return g_strjoinv(" ", options->command);
	title = g_string_new(NULL);
	for (guint i = 0; i < options->ids->len; i++) {
		int pid = g_array_index(options->ids, int, i);
		g_autofree char *name = process_name(pid);

		g_string_append_printf(title, "%s%s (%d)", i ? ", " : "", name ? name : "", pid);
	}
	return g_string_free(title, false);
}

/* With one event and no waits, the profile's implicit type serves. */
static void add_values(struct profile *profile, const struct sampler *sampler)
{
	const struct sampling *sampling = &sampler->sampling;
	struct value_type waiting = { VALUE_WAITING, UNIT_MICROSECONDS, profile->period_ns, true };
	uint32_t id;

	for (size_t kind = CHANNEL_SAMPLES;
	     sampling->counts_running && kind < sampler->attributes.count; kind++) {
		const struct perf_event_spec *event = &sampler->attributes.of[kind];
		uint64_t period_ns = perf_period_ns(&event->attr);
		struct value_type type = { event->name, period_ns ? UNIT_SAMPLES : UNIT_EVENTS,
					   period_ns, kind == CHANNEL_SAMPLES };

		if (type.is_shown && sampling->counts_waiting) {
			type.name = VALUE_RUNNING;
			type.unit = UNIT_MICROSECONDS;
		}
		profile_add_value(profile, &type, &id);
	}
	if (!sampling->counts_waiting)
		return;
	profile->unit = UNIT_MICROSECONDS;
	profile->event = profile_string(profile, sampling->counts_running ? "wall" : "off-cpu");
	profile_add_value(profile, &waiting, &id);
	waiting.name = VALUE_PREEMPTED;
	profile_add_value(profile, &waiting, &id);
}

struct profile *recording_profile(const struct recording *recording)
{
	const struct sampling *sampling = &recording->options.sampling;
	const struct perf_event_spec *first = &recording->sampler->attributes.of[CHANNEL_SAMPLES];
	struct profile *profile = profile_new();
	g_autofree char *title = describe_target(recording);

	profile->title = profile_string(profile, title);
	profile->start_time = (uint64_t)g_get_real_time() * 1000;
	if (sampling->alloc_interval) {
		profile_add_heap_values(profile, sampling->alloc_interval);
		return profile;
	}
	profile->event = profile_string(profile, first->name);
	profile->period_ns = perf_period_ns(&first->attr);
	profile->unit = profile->period_ns ? UNIT_SAMPLES : UNIT_EVENTS;
	if (sampling->counts_waiting || sampling->events[1])
		add_values(profile, recording->sampler);
	return profile;
}
