/* Keeps each process's command line, cgroup and ancestors across forks and execs. */
#pragma once

#include "profiler/events/event.h"

struct identity {
	/* NULL where unknown. They are as in struct profile_thread. */
	char *command;
	char *cgroup;
	char *ancestors;
	/* It was read from this process, and not inherited. */
	bool is_own_command;
	/* When /proc was last read, in the events' time, or 0. */
	uint64_t read_at;
	/* Counts the changes that an event made. */
	unsigned version;
};

void identity_clear(struct identity *identity);
void identity_fork(struct identity *child, const struct identity *parent, uint32_t parent_pid);
void identity_exec(struct identity *identity);
/* For an EVENT_IDENTITY. */
void identity_apply(struct identity *identity, const struct event *event);
/* For a live process: reads what is missing or may have changed, at most once a second. */
void identity_refresh(struct identity *identity, uint32_t pid, const char *name, uint64_t time);
