/*
 * Reads a process's command line right after its exec. By the time that its samples are handled, a
 * short process is gone.
 */
#pragma once

#include "profiler/events/event.h"

/* `pending` begins empty. It takes note of any event that is an exec. */
void execs_note(GQueue *pending, const struct event *event);
/* Emits an EVENT_IDENTITY for each pending exec whose arguments the kernel has set up. */
void execs_describe(GQueue *pending, void (*emit)(void *context, struct event *event),
		    void *context);
