#include "profiler/sources/live/recording.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "profiler/sources/bpf/bpf_sampler.h"
#include "profiler/sources/live/attach.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/target/blocked.h"
#include "profiler/target/proc.h"
#include "report/model/values.h"

#define MAX_POLL_MS 200
/* A thread that is off-CPU for longer than this is snapshotted while it is still blocked. */
#define LONG_WAIT_NS NS_PER_SECOND

enum { POLL_SIGNALS, POLL_DRAIN, POLL_OTHER, POLL_PIDS };

static int take_over_signals(sigset_t *mask_before)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD };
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

bool recording_open(struct recording *recording, const struct recording_options *options,
		    GError **error)
{
	sigset_t mask_before;

	*recording = (struct recording){ .options = *options };
	recording->pid_fds = g_array_new(false, false, sizeof(int));
	recording->signal_fd = take_over_signals(&mask_before);

	if (options->command && !child_fork(&recording->child, options->command, &mask_before,
					    options->command_stdout_to_stderr, error))
		return false;
	/* After the fork: the command must not inherit these. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	for (guint i = 0; options->sampling.scope == SCOPE_PROCESSES && i < options->ids->len;
	     i++) {
		int pid = g_array_index(options->ids, int, i), fd;

		if (!process_check(pid, error))
			return false;
		fd = (int)syscall(SYS_pidfd_open, pid, 0);
		g_array_append_val(recording->pid_fds, fd);
	}
	recording->sampler = sampler_new(&options->sampling, error);
	return recording->sampler && (options->sampling.scope != SCOPE_PROCESSES ||
				      attach_prepare(recording->sampler, options->ids, error));
}

static void send_to_sink(GPtrArray *events, const struct event_sink *sink)
{
	for (guint i = 0; i < events->len; i++)
		sink->add(sink->context, events->pdata[i]);
	g_ptr_array_unref(events);
}

static struct cpu_time cpu_time_so_far(const struct recording *recording)
{
	g_autoptr(GArray) child = g_array_new(false, false, sizeof(int));

	switch (recording->options.sampling.scope) {
	case SCOPE_COMMAND:
		return recording->child.has_ended ? cpu_time_of_children()
						  : cpu_time_of_processes(g_array_append_vals(
							    child, &recording->child.pid, 1));
	case SCOPE_PROCESSES:
		return cpu_time_of_processes(recording->options.ids);
	case SCOPE_THREADS:
		return cpu_time_of_threads(recording->options.ids);
	default:
		return (struct cpu_time){ 0 };
	}
}

static bool follow_target(struct recording *recording, GPtrArray *existing, GError **error)
{
	const struct recording_options *options = &recording->options;

	switch (options->sampling.scope) {
	case SCOPE_COMMAND:
		return sampler_follow(recording->sampler, recording->child.pid,
				      recording->child.pid, true, error);
	case SCOPE_PROCESSES:
		return attach_processes(recording->sampler, options->ids, existing, error);
	case SCOPE_THREADS:
		return attach_threads(recording->sampler, options->ids, existing, error);
	default:
		return attach_cpus(recording->sampler, options->cgroup, existing, error);
	}
}

bool recording_start(struct recording *recording, const struct event_sink *sink, GError **error)
{
	GPtrArray *existing = g_ptr_array_new();
	bool is_followed;

	recording->drain = drain_start(recording->sampler);
	recording->cpu_at_start =
		recording->options.command ? cpu_time_of_children() : cpu_time_so_far(recording);
	recording->start_time = monotonic_ns();
	is_followed = follow_target(recording, existing, error);
	send_to_sink(existing, sink);
	return is_followed && (!recording->options.command || child_exec(&recording->child, error));
}

/*
 * BPF snapshots a wait only when it ends, which may be never. This snapshots, through /proc, the
 * threads that have been blocked for `least_ns`.
 */
static void sample_long_waits(struct recording *recording, uint64_t least_ns,
			      const struct event_sink *sink)
{
	const struct sampler *sampler = recording->sampler;
	g_autoptr(GArray) waiters = NULL;
	GPtrArray *events;

	if (!sampler->bpf || !sampler->sampling.counts_waiting)
		return;
	events = g_ptr_array_new();
	waiters = bpf_sampler_new_waiters(sampler->bpf, monotonic_ns() - least_ns);
	snapshot_blocked(waiters, sampler->sampling.stack_size, events);
	send_to_sink(events, sink);
	recording->next_waiter_scan = monotonic_ns() + LONG_WAIT_NS;
}

static bool target_has_ended(struct recording *recording)
{
	const GArray *ids = recording->options.ids;
	enum scope scope = recording->options.sampling.scope;
	uint64_t state;

	if (recording->options.command)
		return child_poll(&recording->child);
	for (guint i = 0; scope == SCOPE_THREADS && i < ids->len; i++) {
		if (stat_fields(g_array_index(ids, int, i), g_array_index(ids, int, i), STAT_STATE,
				1, &state) &&
		    state != 'Z')
			return false;
	}
	return scope == SCOPE_THREADS || (scope == SCOPE_PROCESSES && !recording->pid_fds->len);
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
			kill(recording->child.pid, (int)received.ssi_signo);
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
	GArray *pid_fds = recording->pid_fds;
	g_autofree struct pollfd *fds = g_new0(struct pollfd, POLL_PIDS + pid_fds->len);
	GPtrArray *events;

	drain_hurry(recording->drain,
		    sink->wants_short_rounds && sink->wants_short_rounds(sink->context));
	fds[POLL_SIGNALS].fd = recording->signal_fd;
	fds[POLL_DRAIN].fd = drain_fd(recording->drain);
	fds[POLL_OTHER].fd = other_fd;
	for (guint i = 0; i < pid_fds->len; i++)
		fds[POLL_PIDS + i].fd = g_array_index(pid_fds, int, i);
	for (guint i = 0; i < POLL_PIDS + pid_fds->len; i++)
		fds[i].events = POLLIN;
	poll(fds, POLL_PIDS + pid_fds->len, poll_timeout_ms(recording));

	for (guint i = pid_fds->len; i-- > 0;) {
		if (fds[POLL_PIDS + i].revents) {
			close(fds[POLL_PIDS + i].fd);
			g_array_remove_index(pid_fds, i);
		}
	}
	if ((fds[POLL_SIGNALS].revents && handle_signals(recording)) ||
	    poll_timeout_ms(recording) == 0 || target_has_ended(recording))
		return false;
	if (monotonic_ns() >= recording->next_waiter_scan)
		sample_long_waits(recording, LONG_WAIT_NS, sink);
	events = drain_take(recording->drain);
	if (events) {
		send_to_sink(events, sink);
		sink->end_round(sink->context);
	}
	return true;
}

void recording_stop(struct recording *recording, const struct event_sink *sink)
{
	struct cpu_time start = recording->cpu_at_start, end;
	uint64_t dropped;

	sample_long_waits(recording, 0, sink);
	sampler_stop(recording->sampler);
	recording->stop_time = monotonic_ns();
	end = cpu_time_so_far(recording);
	recording->cpu_used =
		(struct cpu_time){ end.user_ns - MIN(start.user_ns, end.user_ns),
				   end.system_ns - MIN(start.system_ns, end.system_ns) };
	dropped = drain_stop(recording->drain);
	recording->totals = sampler_totals(recording->sampler);
	recording->totals.lost_samples += dropped;
	send_to_sink(drain_take(recording->drain), sink);
}

static int wait_for_command(struct recording *recording)
{
	struct child *child = &recording->child;
	struct pollfd signals = { .fd = recording->signal_fd, .events = POLLIN };
	bool is_ended_by_us = false;

	while (!child_poll(child)) {
		int limit = poll_timeout_ms(recording);

		if (recording->is_out_of_time && !is_ended_by_us)
			is_ended_by_us = kill(child->pid, SIGTERM) == 0;
		poll(&signals, 1, is_ended_by_us ? -1 : limit);
		handle_signals(recording);
	}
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
	for (guint i = 0; i < recording->pid_fds->len; i++)
		close(g_array_index(recording->pid_fds, int, i));
	g_array_unref(recording->pid_fds);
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

static void add_time_values(struct profile *profile, bool counts_running)
{
	struct value_type type = { VALUE_RUNNING, UNIT_MICROSECONDS, profile->period_ns, true };
	uint32_t id;

	profile->unit = UNIT_MICROSECONDS;
	profile->event = profile_string(profile, counts_running ? "wall" : "off-cpu");
	if (counts_running)
		profile_add_value(profile, &type, &id);
	type.name = VALUE_WAITING;
	profile_add_value(profile, &type, &id);
}

struct profile *recording_profile(const struct recording *recording)
{
	const struct sampling *sampling = &recording->options.sampling;
	struct profile *profile = profile_new();
	g_autofree char *title = describe_target(recording);

	profile->title = profile_string(profile, title);
	profile->event = profile_string(profile, sampling->event);
	profile->period_ns = perf_period_ns(&recording->sampler->attributes.of[CHANNEL_SAMPLES]);
	profile->unit = profile->period_ns ? UNIT_SAMPLES : UNIT_EVENTS;
	if (sampling->counts_waiting)
		add_time_values(profile, sampling->counts_running);
	profile->start_time = (uint64_t)g_get_real_time() * 1000;
	return profile;
}
