/*
 * Each process's chain_plan, for the chains that we copy ourselves: those of blocked threads, and
 * under --pause. Any thread may use it.
 */
#pragma once

#include "profiler/events/chain_copy.h"
#include "profiler/events/event.h"

struct chain_plans;

struct chain_plans *chain_plans_new(void);
void chain_plans_free(struct chain_plans *plans);

void chain_plans_set(struct chain_plans *plans, uint32_t pid, const struct chain_plan *plan);
bool chain_plans_get(struct chain_plans *plans, uint32_t pid, struct chain_plan *ret);
bool chain_plans_has_any(struct chain_plans *plans);
/* Follows forks, execs and exits. */
void chain_plans_apply(struct chain_plans *plans, const struct event *event);

/* An extend_function for blocked.h, whose context is the plans. Only one thread may call it. */
struct event *chain_plans_extend(void *plans, struct event *sample);
