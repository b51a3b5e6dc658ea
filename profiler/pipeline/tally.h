/*
 * Adds stacks to the profile with their weights: 1 a sample, or microseconds if waits are measured.
 */
#pragma once

#include "profiler/processes/processes.h"
#include "report/model/copy.h"

struct tally {
	struct profile *profile;
	/* The origin of the samples' times. 0 means the time of the first sample. */
	uint64_t start_time;
	/* The first profile's `start_time`, which tally_move keeps. No wait counts before it. */
	uint64_t first_time;
};

/* Sets the sample's time and thread, and adds it, unless its weight is 0. Returns what it added. */
struct profile_sample tally_add(struct tally *tally, struct thread *thread, uint64_t time,
				struct profile_sample sample);
void tally_sample(struct tally *tally, struct thread *thread, const struct event *sample,
		  uint32_t stack);
/* If the thread is off-CPU, adds its wait up to `time` to the profile. The wait stays open. */
void tally_wait(struct tally *tally, struct thread *thread, uint64_t time);
/* The wait that has just begun is only for a CPU. */
void tally_preempt(struct thread *thread);
void tally_end_wait(struct tally *tally, struct thread *thread, uint64_t time);
void tally_all_waits(struct tally *tally, const struct processes *processes, uint64_t time);
/* Ends the profile at `time`, and goes on in the one that `copier` copies stacks into. */
void tally_move(struct tally *tally, const struct processes *processes, uint64_t time,
		struct stack_copier *copier);
