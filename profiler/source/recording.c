#include "profiler/source/recording.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "profiler/source/attach.h"

#define LONGEST_WAIT_MS 200
#define NS_PER_MS UINT64_C(1000000)

enum { POLL_SIGNALS, POLL_DRAIN, POLL_OTHER, POLL_PIDS };

uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

static int take_over_signals(sigset_t *mask_before)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD };
	struct sigaction hangup;
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		sigaddset(&signals, numbers[i]);
	/* Under nohup. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
		sigdelset(&signals, SIGHUP);
	/* If our parent ignored it, the command's status would be thrown away. */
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
	recording->options.sampler.from_exec = options->command != NULL;
	if (options->command && !child_fork(&recording->child, options->command, &mask_before,
					    options->command_stdout_to_stderr, error))
		return false;
	/* After the fork: the command must not inherit these. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	for (guint i = 0; !options->command && i < options->pids->len; i++) {
		int pid = g_array_index(options->pids, int, i), fd;

		if (!process_check(pid, error))
			return false;
		fd = (int)syscall(SYS_pidfd_open, pid, 0);
		g_array_append_val(recording->pid_fds, fd);
	}
	recording->sampler = sampler_new(&recording->options.sampler, error);
	return recording->sampler;
}

static void pass_on(GPtrArray *events, const struct event_sink *sink)
{
	for (guint i = 0; i < events->len; i++)
		sink->add(sink->context, events->pdata[i]);
	g_ptr_array_unref(events);
	sink->end_round(sink->context);
}

bool recording_start(struct recording *recording, const struct event_sink *sink, GError **error)
{
	GPtrArray *existing;
	bool is_attached;

	recording->drain = drain_start(recording->sampler);
	recording->start_time = monotonic_ns();
	if (recording->options.command)
		return sampler_follow(recording->sampler, recording->child.pid, error) &&
		       child_exec(&recording->child, error);
	existing = g_ptr_array_new();
	is_attached = attach(recording->sampler, recording->options.pids, existing, error);
	pass_on(existing, sink);
	return is_attached;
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
		/* The terminal sends its own to the whole process group. */
		if (recording->child.pid && !recording->child.has_ended &&
		    received.ssi_code != SI_KERNEL)
			kill(recording->child.pid, (int)received.ssi_signo);
	}
	return must_end;
}

static int wait_limit_ms(struct recording *recording)
{
	uint64_t duration = recording->options.duration_ns;
	uint64_t left = duration - MIN(duration, monotonic_ns() - recording->start_time);

	recording->is_out_of_time |= duration && !left;
	return duration ? (int)MIN((left + NS_PER_MS - 1) / NS_PER_MS, LONGEST_WAIT_MS)
			: LONGEST_WAIT_MS;
}

bool recording_wait(struct recording *recording, const struct event_sink *sink, int other_fd)
{
	GArray *pid_fds = recording->pid_fds;
	g_autofree struct pollfd *fds = g_new0(struct pollfd, POLL_PIDS + pid_fds->len);
	GPtrArray *events;

	fds[POLL_SIGNALS].fd = recording->signal_fd;
	fds[POLL_DRAIN].fd = drain_fd(recording->drain);
	fds[POLL_OTHER].fd = other_fd;
	for (guint i = 0; i < pid_fds->len; i++)
		fds[POLL_PIDS + i].fd = g_array_index(pid_fds, int, i);
	for (guint i = 0; i < POLL_PIDS + pid_fds->len; i++)
		fds[i].events = POLLIN;
	poll(fds, POLL_PIDS + pid_fds->len, wait_limit_ms(recording));

	for (guint i = pid_fds->len; i-- > 0;) {
		if (fds[POLL_PIDS + i].revents) {
			close(fds[POLL_PIDS + i].fd);
			g_array_remove_index(pid_fds, i);
		}
	}
	if ((fds[POLL_SIGNALS].revents && handle_signals(recording)) ||
	    wait_limit_ms(recording) == 0 ||
	    (recording->options.command ? child_poll(&recording->child) : pid_fds->len == 0))
		return false;
	events = drain_take(recording->drain);
	if (events)
		pass_on(events, sink);
	return true;
}

void recording_stop(struct recording *recording, const struct event_sink *sink)
{
	sampler_stop(recording->sampler);
	recording->stop_time = monotonic_ns();
	recording->lost_samples = drain_stop(recording->drain);
	recording->lost_samples += sampler_lost_samples(recording->sampler);
	recording->lost_tracking = sampler_lost_tracking(recording->sampler);
	pass_on(drain_take(recording->drain), sink);
}

static int wait_for_command(struct recording *recording)
{
	struct child *child = &recording->child;
	struct pollfd signals = { .fd = recording->signal_fd, .events = POLLIN };
	bool is_ended_by_us = false;

	while (!child_poll(child)) {
		int limit = wait_limit_ms(recording);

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

	if (options->command)
		return g_strjoinv(" ", options->command);
	title = g_string_new(NULL);
	for (guint i = 0; i < options->pids->len; i++) {
		int pid = g_array_index(options->pids, int, i);
		g_autofree char *name = process_name(pid);

		g_string_append_printf(title, "%s%s (%d)", i ? ", " : "", name ? name : "", pid);
	}
	return g_string_free(title, false);
}

struct profile *recording_profile(const struct recording *recording)
{
	struct profile *profile = profile_new();
	g_autofree char *title = describe_target(recording);

	profile->title = profile_string(profile, title);
	profile->event = profile_string(profile, recording->sampler->event);
	profile->period_ns = perf_period_ns(&recording->sampler->sample_attr);
	profile->start_time = (uint64_t)g_get_real_time() * 1000;
	return profile;
}
