#include "profiler/pipeline/tally.h"

#include "profiler/base/clock.h"
#include "report/model/values.h"

static uint32_t thread_id(struct tally *tally, struct thread *thread, uint64_t time)
{
	struct process *process = thread->process;
	struct identity *identity = &process->identity;

	if (thread->profile_id != NOT_IN_PROFILE &&
	    thread->profiled_identity == identity->version &&
	    strcmp(thread->profiled_process_name, process->name) == 0)
		return thread->profile_id;
	if (process->owner->is_live)
		identity_refresh(identity, process->pid, process->name, time);
	g_strlcpy(thread->profiled_process_name, process->name, NAME_SIZE);
	thread->profiled_identity = identity->version;
	return thread->profile_id = profile_add_thread(
		       tally->profile,
		       &(struct profile_thread){ process->pid, thread->tid, process->name,
						 thread->name, identity->command, identity->cgroup,
						 identity->ancestors });
}

struct profile_sample tally_add(struct tally *tally, struct thread *thread, uint64_t time,
				struct profile_sample sample)
{
	sample.weight = MIN(sample.weight, profile_weight_left(tally->profile));
	if (!sample.weight)
		return sample;
	tally->start_time = tally->start_time ?: time;
	sample.time = time - MIN(time, tally->start_time);
	sample.thread = thread_id(tally, thread, time);
	profile_add_sample(tally->profile, &sample);
	tally->profile->duration_ns = MAX(tally->profile->duration_ns, sample.time + 1);
	return sample;
}

/* Each end is truncated, not the difference, so that many short intervals add up without bias. */
static uint64_t microseconds_between(uint64_t start, uint64_t end)
{
	return start < end ? end / NS_PER_US - start / NS_PER_US : 0;
}

void tally_wait(struct tally *tally, struct thread *thread, uint64_t time)
{
	uint64_t *until = &thread->counted_until[thread->is_preempted];
	const char *value = thread->is_preempted ? VALUE_PREEMPTED : VALUE_WAITING;

	if (!thread->is_waiting)
		return;
	tally_add(tally, thread, time,
		  (struct profile_sample){ .weight = microseconds_between(*until, time),
					   .stack = thread->waiting_stack,
					   .cpu = thread->waiting_cpu,
					   .value = profile_find_value(tally->profile, value) });
	*until = MAX(*until, time);
}

void tally_preempt(struct thread *thread)
{
	thread->counted_until[true] = thread->counted_until[thread->is_preempted];
	thread->is_preempted = true;
}

void tally_end_wait(struct tally *tally, struct thread *thread, uint64_t time)
{
	tally_wait(tally, thread, time);
	thread->is_waiting = false;
}

void tally_all_waits(struct tally *tally, const struct processes *processes, uint64_t time)
{
	GHashTableIter at;
	gpointer thread;

	for (g_hash_table_iter_init(&at, processes->threads);
	     g_hash_table_iter_next(&at, NULL, &thread);)
		tally_wait(tally, thread, time);
}

void tally_sample(struct tally *tally, struct thread *thread, const struct event *event,
		  uint32_t stack)
{
	const struct sample_event *sample = &event->sample;
	struct profile_sample running = { .weight = sample->event_count ?: 1,
					  .stack = stack,
					  .cpu = sample->cpu,
					  .value = sample->event_index };
	uint64_t *until;

	tally_end_wait(tally, thread, event->time);
	if (sample->role == ROLE_RUNNING) {
		/* The events' values are the profile's first, in their order. */
		struct value_type type = profile_value_at(tally->profile, running.value);

		if (type.unit == UNIT_MICROSECONDS)
			running.weight =
				microseconds_between(event->time, event->time + type.period_ns);
		tally_add(tally, thread, event->time, running);
		return;
	}
	/* A wait may be reported both while it lasts and at its end. Count no part of it twice. */
	thread->is_preempted = sample->was_preempted;
	until = &thread->counted_until[thread->is_preempted];
	*until = MAX(MAX(*until, tally->first_time),
		     event->time - MIN(sample->wait_ns, event->time));
	thread->is_waiting = !thread->exit_time;
	thread->waiting_stack = stack;
	thread->waiting_cpu = sample->cpu;
	if (sample->role == ROLE_WAITED)
		tally_end_wait(tally, thread, event->time);
}

void tally_move(struct tally *tally, const struct processes *processes, uint64_t time,
		struct stack_copier *copier)
{
	struct profile *last = tally->profile, *next = copier->into;
	GHashTableIter at;
	gpointer value;

	time = MAX(time, tally->start_time);
	tally_all_waits(tally, processes, time);
	last->duration_ns = MAX(last->duration_ns, time - tally->start_time);
	next->start_time = last->start_time + time - tally->start_time;
	for (g_hash_table_iter_init(&at, processes->threads);
	     g_hash_table_iter_next(&at, NULL, &value);) {
		struct thread *thread = value;

		thread->profile_id = NOT_IN_PROFILE;
		thread->waiting_stack = stack_copy(
			copier, thread->is_waiting ? thread->waiting_stack : EMPTY_STACK);
		thread->last_stack = stack_copy(copier, thread->last_stack);
	}
	tally->profile = next;
	tally->start_time = time;
}
