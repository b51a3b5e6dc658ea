/* The command that `record` starts. It waits before exec, so that sampling can be set up. */
#pragma once

#include <signal.h>

#include "profiler/base/error.h"

struct child {
	pid_t pid;
	const char *name;
	/* A socket to the child. We send a byte to start the exec, and get an errno if it fails. */
	int fd;
	bool has_ended;
	/* It has ended, but processes that it started still run, as a daemon does. */
	bool has_left_orphans;
	/* As a shell would report it. */
	int status;
};

struct launch {
	char **command;
	char **environment;
	sigset_t signal_mask;
	bool stdout_to_stderr;
};

bool child_fork(struct child *child, const struct launch *launch, GError **error);
/* On failure the child has ended, with status 126 or 127. */
bool child_exec(struct child *child, GError **error);
/* Returns whether the child has ended. */
bool child_poll(struct child *child);
/* Ends a child that is still waiting for child_exec. */
void child_abandon(struct child *child);

bool child_signal(const struct child *child, int number);
/* The pids of the command and of all that it started, orphans included. */
GArray *child_descendants(void);
