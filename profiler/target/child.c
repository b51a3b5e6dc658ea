#include "profiler/target/child.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profiler/target/proc.h"

#define CANNOT_RUN 126
#define NOT_FOUND 127

static G_GNUC_NORETURN void become_command(int fd, const struct launch *launch)
{
	char go;
	int cause;

	if (read(fd, &go, 1) != 1)
		_exit(CANNOT_RUN);
	if (launch->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	sigprocmask(SIG_SETMASK, &launch->signal_mask, NULL);
	execvpe(launch->command[0], launch->command, launch->environment);
	cause = errno;
	send(fd, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(cause == ENOENT ? NOT_FOUND : CANNOT_RUN);
}

bool child_fork(struct child *child, const struct launch *launch, GError **error)
{
	char **command = launch->command;
	int ends[2], cause;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return fail(error, "cannot start '%s': %s", command[0], g_strerror(errno));
	/* The processes that it leaves behind become our children, so that we know of them. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	*child = (struct child){ .pid = fork(), .name = command[0], .fd = ends[0] };
	cause = errno;
	if (child->pid == 0) {
		close(ends[0]);
		become_command(ends[1], launch);
	}
	close(ends[1]);
	if (child->pid > 0)
		return true;
	close(ends[0]);
	child->pid = 0;
	return fail(error, "cannot start '%s': %s", command[0], g_strerror(cause));
}

static bool reap(struct child *child, int flags)
{
	idtype_t which = flags & WNOHANG ? P_ALL : P_PID;
	siginfo_t ended = { 0 };
	int result, status;

	/* It only looks at first, as a ptrace stop is reported too, and is not ours to take. */
	while ((result = waitid(which, (id_t)child->pid, &ended, WEXITED | WNOWAIT | flags)) == 0 &&
	       ended.si_pid && ended.si_code != CLD_TRAPPED) {
		if (waitpid(ended.si_pid, &status, __WALL) != child->pid || child->has_ended)
			continue;
		child->has_ended = true;
		child->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	}
	child->has_left_orphans = child->has_ended && result == 0;
	return child->has_ended;
}

bool child_exec(struct child *child, GError **error)
{
	int cause;
	bool failed;

	send(child->fd, "", 1, MSG_NOSIGNAL);
	failed = read(child->fd, &cause, sizeof(cause)) == sizeof(cause);
	close(child->fd);
	child->fd = -1;
	if (!failed)
		return true;
	reap(child, 0);
	return fail(error, "cannot run '%s': %s", child->name, g_strerror(cause));
}

bool child_poll(struct child *child)
{
	return reap(child, WNOHANG);
}

bool child_signal(const struct child *child, int number)
{
	/* A stopped process would not act on it. */
	return kill(child->pid, number) == 0 && kill(child->pid, SIGCONT) == 0;
}

GArray *child_descendants(void)
{
	GArray *family = g_array_new(false, false, sizeof(int));

	add_descendants(g_array_append_vals(family, &(int){ getpid() }, 1));
	return g_array_remove_index(family, 0);
}

void child_abandon(struct child *child)
{
	if (child->pid && child->fd >= 0) {
		close(child->fd);
		child->fd = -1;
		reap(child, 0);
	}
}
