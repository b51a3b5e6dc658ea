/*
 * Turns events into a profile: sorts them by time, keeps each process's mappings up to date,
 * unwinds the samples in batches, and has their addresses named.
 */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/events/copy_plan.h"
#include "profiler/names/namer.h"
#include "profiler/runtimes/chain.h"
#include "report/model/profile.h"

/* Why a stack is incomplete: an enum unspool_stop, or after those, the fault of its chain. */
#define STOP_FOR_CHAIN(fault) (UNSPOOL_STOP_NO_USER_STACK + (unsigned)(fault))
#define STOP_COUNT STOP_FOR_CHAIN(CHAIN_FAULT_COUNT)

static inline const char *stop_text(unsigned stop)
{
	return stop > UNSPOOL_STOP_NO_USER_STACK
		       ? chain_fault_text(stop - UNSPOOL_STOP_NO_USER_STACK)
		       : unspool_stop_text(stop);
}

struct pipeline_options {
	enum unspool_method method;
	bool is_live;
	/* The origin of the samples' times. 0 means the time of the first sample. */
	uint64_t start_time;
	/* When a perf.data was written. A file that is newer cannot be the one that was mapped. */
	time_t recorded_at;
	/* NULL, or where else to look for its files. */
	struct folders *folders;
	struct naming_options naming;
	/* --stitch: see stitch.h. */
	bool stitches;
	/* If not NULL, is told what else to copy of a process, and at most how much of each stack
	 * is. */
	void (*set_plan)(void *context, uint32_t pid, const struct copy_plan *plan);
	uint32_t stack_size;
	/* If not NULL, is told how to copy a process's chains. */
	void (*set_chain_plan)(void *context, uint32_t pid, const struct chain_plan *plan);
	/* Otherwise, how the user can have them copied. */
	const char *chain_advice;
	void *context;
};

struct pipeline_counts {
	uint64_t samples;
	uint64_t by_stop[STOP_COUNT];
	/* How many of `samples` the first event took, on a CPU. */
	uint64_t running;
	/* How many of by_stop[UNSPOOL_STOP_SNAPSHOT_ENDED] --stitch completed. */
	uint64_t stitched;
};

struct pipeline;

struct pipeline *pipeline_new(struct profile *profile, const struct pipeline_options *options);
void pipeline_free(struct pipeline *pipeline);

/* A mapping's file is opened as soon as its event is added, while it is still there. */
struct event_sink pipeline_sink(struct pipeline *pipeline);
/*
 * Handles the remaining events, and waits for all names. Open waits are counted up to `end_time`.
 */
void pipeline_finish(struct pipeline *pipeline, uint64_t end_time);

/* Waits at most that long for the names of the samples so far. Returns whether they have all come.
 */
bool pipeline_wait_for_names(struct pipeline *pipeline, uint64_t longest_ns);
/* Closes the profile with the events that have been handled. The rest go to `next`. */
void pipeline_move(struct pipeline *pipeline, struct profile *next);
/*
 * A closed profile stays in use until its names have come, so that a slow lookup holds up no
 * samples. Returns whether the oldest is now complete, after waiting at most that long.
 */
bool pipeline_complete_oldest(struct pipeline *pipeline, uint64_t longest_ns);
const struct pipeline_counts *pipeline_counts(const struct pipeline *pipeline);
/* Says which of the sampled binaries could not be used or had no names, and what would help. */
void pipeline_report_binaries(const struct pipeline *pipeline);

/* Rounded down, so that 100% means all. */
static inline double pipeline_percent_whole(const struct pipeline_counts *counts)
{
	uint64_t hundredths = counts->by_stop[UNSPOOL_STOP_WHOLE] * 10000 / MAX(counts->samples, 1);

	return (double)hundredths / 100;
}
