/* Tells when processes that are not our children have ended. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct watched_process {
	int pid;
	/* A pidfd, which polls readable at the end. -1 before Linux 5.3, or where seccomp forbids
	 * it. */
	int fd;
	/* Without a pidfd, this tells the process from a later one with its id. */
	uint64_t start_ticks;
};

struct watched_process watch_process(int pid);
/* `was_readable` is what poll said of its descriptor. */
bool watched_has_ended(const struct watched_process *process, bool was_readable);
void watched_close(struct watched_process *process);
