/*
 * The thread that empties the ring buffers into a queue. It does nothing else, so slow unwinding or
 * naming cannot make a ring overflow.
 */
#pragma once

#include "profiler/sources/live/sampler.h"

struct drain;

struct drain *drain_start(struct sampler *sampler);
/* Makes a pass every few milliseconds, or goes back to as few as can be. */
void drain_hurry(struct drain *drain, bool is_hurried);
/* Readable when events are waiting. */
int drain_fd(const struct drain *drain);
/*
 * The events of the passes over the rings since the last call, in no order, which the caller then
 * owns. NULL if no pass has ended since.
 */
GPtrArray *drain_take(struct drain *drain);
/* Says how many bytes of the events that were taken are still in memory. They count as queued. */
void drain_set_held(struct drain *drain, size_t bytes);
/* The samples so far that found the queue full. */
uint64_t drain_dropped(const struct drain *drain);
/* Makes a last pass, and ends the thread. drain_resume starts it again, with any new rings. */
void drain_stop(struct drain *drain);
void drain_resume(struct drain *drain);
/* Only after drain_stop. */
void drain_free(struct drain *drain);
