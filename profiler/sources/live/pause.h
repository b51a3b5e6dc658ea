/*
 * --pause: gives perf's samples their interpreter's chain. A chain fits only the native stack of
 * the same instant, so the thread is stopped, and both are copied anew.
 */
#pragma once

#include "profiler/sources/live/chain_plans.h"

struct pauser;

struct pauser *pauser_new(struct chain_plans *plans, uint32_t stack_size);
void pauser_free(struct pauser *pauser);

/* Takes a sample that has just come, and returns it, the one that replaces it, or NULL. */
struct event *pauser_extend(struct pauser *pauser, struct event *sample);
/* Call it after each pass over the rings. Returns whether some thread is still to be released. */
bool pauser_end_pass(struct pauser *pauser);
/* Whether some thread could not be stopped for lack of permission, or as a debugger has it. */
bool pauser_was_refused(const struct pauser *pauser);
