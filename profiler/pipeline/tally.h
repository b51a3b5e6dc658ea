/* Weighs stacks, by samples or by time, and adds them to the profile. */
#pragma once

#include "profiler/processes/processes.h"
#include "report/model/profile.h"

struct tally {
	struct profile *profile;
	/* Samples' times count from here. 0 means from the first sample. */
	uint64_t start_time;
	/* The same, of the first profile. */
	uint64_t first_time;
};

void tally_sample(struct tally *tally, struct thread *thread, const struct event *sample,
		  uint32_t stack);
/* If the thread is waiting, counts that up to `time`. */
void tally_wait(struct tally *tally, struct thread *thread, uint64_t time);
void tally_end_wait(struct tally *tally, struct thread *thread, uint64_t time);
void tally_all_waits(struct tally *tally, const struct processes *processes, uint64_t time);
/* Ends the profile at `time`, and goes on in `next`. Every location must have its name. */
void tally_move(struct tally *tally, const struct processes *processes, uint64_t time,
		struct profile *next);
