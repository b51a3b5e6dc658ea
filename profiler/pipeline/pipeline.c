#include "profiler/pipeline/pipeline.h"

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/events/order.h"
#include "profiler/events/snapshots.h"
#include "profiler/pipeline/interner.h"
#include "profiler/pipeline/stitch.h"
#include "profiler/pipeline/tally.h"
#include "profiler/processes/processes.h"
#include "profiler/target/describe.h"

#define WAIT_INTERVAL_NS NS_PER_SECOND
#define FIRST_RESYNC_NS (100 * NS_PER_MS)
#define MAX_RESYNC_DOUBLINGS 8
#define SWEEP_INTERVAL_NS NS_PER_SECOND
/* A compiler that is run over and over should stay open between its runs, unless many files are. */
#define BINARY_LIFE_NS (30 * NS_PER_SECOND)
#define CROWDED_BINARY_LIFE_NS (2 * NS_PER_SECOND)
#define CROWD_OF_BINARIES 100
/* How long a copy of generated code is trusted. */
#define CODE_LIFE_NS (10 * NS_PER_MS)

struct pipeline {
	struct profile *profile;
	struct pipeline_options options;
	struct pipeline_counts counts;
	struct order order;
	struct binaries *binaries;
	struct processes *processes;
	struct unspool_walker *walker;
	struct namer *namer;
	struct interner *interner;
	struct runtimes *runtimes;
	struct tally tally;
	/* Of the last event that was handled. */
	uint64_t time;
	uint64_t waits_counted_at;
	uint64_t code_read_at;
	uint64_t swept_at;
	/* The pids of processes whose mappings are to be read anew. */
	GHashTable *stale;
	/* For stitch. */
	GArray *outer;
	/* For each reason, the stack that holds only its remark. 0 until it is needed. */
	uint32_t remarks[STOP_COUNT];

	/* Samples that wait to be walked. No other event comes between them. */
	size_t batch_count;
	size_t batch_bytes;
	struct event *events[WALK_BATCH];
	struct thread *threads[WALK_BATCH];
	size_t range_count;
	struct unspool_range ranges[2 * WALK_BATCH + MAX_EVENT_RANGES];
	struct unspool_snapshot snapshots[WALK_BATCH];
	struct unspool_stack stacks[WALK_BATCH];
};

/* Corrects a walk with what only the sample's source knows. */
static void complete_stack(struct pipeline *pipeline, const struct event *event,
			   const struct unspool_space *space, struct unspool_stack *stack)
{
	const struct sample_event *sample = &event->sample;

	if (sample->user_state == USER_STATE_CHAIN) {
		*stack = (struct unspool_stack){ event->data + sample->kernel_count,
						 sample->user_count, UNSPOOL_STOP_NO_RULE };
		unspool_check_chain(pipeline->walker, space, stack);
	} else if (sample->user_state == USER_STATE_FOREIGN) {
		*stack = (struct unspool_stack){ &sample->pc, 1, UNSPOOL_STOP_NO_RULE };
	} else if (sample->kernel_count && !sample->stack_size && stack->frame_count == 1 &&
		   stack->stop == UNSPOOL_STOP_NO_MAPPING) {
		/* In mid-exec, the registers are still those of the program that is gone. */
		*stack = (struct unspool_stack){ NULL, 0, UNSPOOL_STOP_NO_USER_STACK };
	}
}

static uint32_t stack_of_stop(struct pipeline *pipeline, enum unspool_stop stop)
{
	g_autofree char *text = NULL;

	if (stop == UNSPOOL_STOP_WHOLE || pipeline->remarks[stop])
		return pipeline->remarks[stop];
	text = g_strdup_printf("[incomplete: %s]", unspool_stop_text(stop));
	pipeline->remarks[stop] = profile_push_frame(pipeline->profile, EMPTY_STACK,
						     profile_remark(pipeline->profile, text));
	return pipeline->remarks[stop];
}

/* Some changes of mapping are never reported, such as mremap's, and some reports are lost. */
static void suspect_mappings(struct pipeline *pipeline, struct process *process)
{
	if (!pipeline->options.is_live || pipeline->time < process->next_resync)
		return;
	process->next_resync =
		pipeline->time + (FIRST_RESYNC_NS << MIN(process->resyncs, MAX_RESYNC_DOUBLINGS));
	process->resyncs++;
	g_hash_table_add(pipeline->stale, GUINT_TO_POINTER(process->pid));
}

static uint32_t user_stack(struct pipeline *pipeline, const struct event *event,
			   struct thread *thread, const struct unspool_snapshot *snapshot,
			   struct unspool_stack *stack)
{
	const struct pipeline_options *options = &pipeline->options;
	struct process *process = thread->process;
	uint32_t callers;

	complete_stack(pipeline, event, process->space, stack);
	if (thread->last_stack &&
	    (stack->stop == UNSPOOL_STOP_NO_USER_STACK || !event->sample.stack_size)) {
		stack->stop = thread->last_stop;
		return thread->last_stack;
	}
	if (stack->stop == UNSPOOL_STOP_NO_MAPPING)
		suspect_mappings(pipeline, process);
	if (event->sample.is_extent_guessed && options->set_copy_limit &&
	    copy_limit_learn(&process->copy_limit, stack->outer_sp - event->sample.stack_address,
			     stack->stop == UNSPOOL_STOP_SNAPSHOT_ENDED))
		options->set_copy_limit(options->context, process->pid, process->copy_limit.bytes);
	if (options->stitches &&
	    stitch(thread, snapshot, options->method, stack, pipeline->outer)) {
		callers = interner_push(pipeline->interner, EMPTY_STACK, process, event->time,
					(void *)pipeline->outer->data, pipeline->outer->len);
		callers = profile_push_frame(pipeline->profile, callers,
					     profile_remark(pipeline->profile, "[stitched]"));
		pipeline->counts.stitched++;
	} else {
		callers = stack_of_stop(pipeline, stack->stop);
	}
	return interner_push(pipeline->interner, callers, process, event->time, stack->frames,
			     stack->frame_count);
}

static void add_sample(struct pipeline *pipeline, const struct event *event, struct thread *thread,
		       const struct unspool_snapshot *snapshot, struct unspool_stack *stack)
{
	uint32_t id = user_stack(pipeline, event, thread, snapshot, stack);

	if (event->sample.role == ROLE_EXITING) {
		thread->last_stack = id;
		thread->last_stop = stack->stop;
		return;
	}
	tally_sample(&pipeline->tally, thread, event,
		     interner_push(pipeline->interner, id, NULL, 0, event->data,
				   event->sample.kernel_count));
	pipeline->counts.samples++;
	pipeline->counts.running += event->sample.role == ROLE_RUNNING;
	pipeline->counts.by_stop[stack->stop]++;
}

static void walk_batch(struct pipeline *pipeline)
{
	enum unspool_error error = unspool_walk(pipeline->walker, pipeline->snapshots,
						pipeline->batch_count, pipeline->stacks);

	if (error)
		g_error("%s", unspool_error_text(error));
	for (size_t i = 0; i < pipeline->batch_count; i++) {
		add_sample(pipeline, pipeline->events[i], pipeline->threads[i],
			   &pipeline->snapshots[i], &pipeline->stacks[i]);
		g_free(pipeline->events[i]);
	}
	pipeline->batch_count = pipeline->batch_bytes = pipeline->range_count = 0;
}

static void queue_sample(struct pipeline *pipeline, struct event *event)
{
	struct thread *thread;
	size_t at;

	/* Making up a thread can remove another, which the batch may point at. */
	if (!processes_knows(pipeline->processes, event))
		walk_batch(pipeline);
	thread = processes_thread(pipeline->processes, event);
	if (pipeline->options.is_live && thread_is_sampled_twice(thread, &event->sample)) {
		g_free(event);
		return;
	}
	if (thread->process->is_narrow && (event->sample.user_state == USER_STATE_FOREIGN ||
					   event->sample.user_state == USER_STATE_SNAPSHOT))
		sample_narrow(&event->sample);
	at = pipeline->batch_count++;
	pipeline->events[at] = event;
	pipeline->threads[at] = thread;
	pipeline->snapshots[at] = event_snapshot(event, thread->process->space,
						 &pipeline->ranges[pipeline->range_count]);
	pipeline->range_count += pipeline->snapshots[at].range_count;
	pipeline->batch_bytes += event->size;
	if (pipeline->batch_count == WALK_BATCH || pipeline->batch_bytes > MAX_BATCH_BYTES ||
	    pipeline->range_count > 2 * WALK_BATCH)
		walk_batch(pipeline);
}

static void suspect_everyone(struct pipeline *pipeline)
{
	GHashTableIter at;
	gpointer pid;

	for (g_hash_table_iter_init(&at, pipeline->processes->by_pid);
	     g_hash_table_iter_next(&at, &pid, NULL);)
		g_hash_table_add(pipeline->stale, pid);
}

static void handle_in_order(void *context, struct event *event)
{
	struct pipeline *pipeline = context;

	pipeline->time = MAX(pipeline->time, event->time);
	if (event->kind == EVENT_SAMPLE) {
		queue_sample(pipeline, event);
		return;
	}
	if (event->kind != EVENT_TICK)
		walk_batch(pipeline);
	if (event->kind == EVENT_RESUME || event->kind == EVENT_EXIT)
		tally_end_wait(&pipeline->tally, processes_thread(pipeline->processes, event),
			       event->time);
	if (event->kind == EVENT_GAP)
		suspect_everyone(pipeline);
	processes_apply(pipeline->processes, event);
	g_free(event);
}

struct pipeline *pipeline_new(struct profile *profile, const struct pipeline_options *options)
{
	struct unspool_walker_options walking = { .size = sizeof(walking),
						  .method = options->method };
	struct pipeline *pipeline = g_new0(struct pipeline, 1);
	enum unspool_error error = unspool_walker_create(&walking, &pipeline->walker);

	if (error)
		g_error("%s", unspool_error_text(error));
	pipeline->profile = profile;
	pipeline->options = *options;
	order_init(&pipeline->order, handle_in_order, pipeline);
	pipeline->binaries = binaries_new(options->is_live, options->naming.debug_directories);
	pipeline->binaries->recorded_at = options->recorded_at;
	pipeline->processes = processes_new(options->is_live);
	pipeline->namer = namer_new(&pipeline->options.naming);
	pipeline->runtimes = runtimes_new(options->is_live);
	pipeline->interner =
		interner_new(profile, pipeline->binaries, pipeline->namer, pipeline->runtimes);
	pipeline->tally = (struct tally){ profile, options->start_time, options->start_time };
	pipeline->stale = g_hash_table_new(NULL, NULL);
	pipeline->outer = g_array_new(false, false, sizeof(uint64_t));
	return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
	for (size_t i = 0; i < pipeline->batch_count; i++)
		g_free(pipeline->events[i]);
	interner_free(pipeline->interner);
	runtimes_free(pipeline->runtimes);
	g_hash_table_unref(pipeline->stale);
	g_array_unref(pipeline->outer);
	namer_free(pipeline->namer);
	order_clear(&pipeline->order);
	unspool_walker_destroy(pipeline->walker);
	processes_free(pipeline->processes);
	binaries_free(pipeline->binaries);
	g_free(pipeline);
}

static void add_event(void *context, struct event *event)
{
	struct pipeline *pipeline = context;

	if (event->kind == EVENT_MAPPING) {
		event->mapping.binary = binaries_open(pipeline->binaries, event);
		runtimes_detect(pipeline->runtimes, event);
	}
	order_add(&pipeline->order, event);
}

static void resync(struct pipeline *pipeline)
{
	GHashTableIter at;
	gpointer pid;

	for (g_hash_table_iter_init(&at, pipeline->stale); g_hash_table_iter_next(&at, &pid, NULL);
	     g_hash_table_iter_remove(&at)) {
		g_autoptr(GPtrArray) events = g_ptr_array_new();
		uint64_t now = monotonic_ns();

		describe_process(GPOINTER_TO_INT(pid), events);
		for (guint i = 0; i < events->len; i++) {
			((struct event *)events->pdata[i])->time = now;
			add_event(pipeline, events->pdata[i]);
		}
	}
}

static void forget_binary(void *context, const struct binary *binary)
{
	struct pipeline *pipeline = context;

	namer_forget(pipeline->namer, binary);
	interner_forget(pipeline->interner, binary);
}

/* An event that still waits was added after the time of the last one handled, so its binary stays.
 */
static void sweep_binaries(struct pipeline *pipeline, uint64_t now)
{
	uint64_t life = pipeline->binaries->all->len > CROWD_OF_BINARIES ? CROWDED_BINARY_LIFE_NS
									 : BINARY_LIFE_NS;

	pipeline->swept_at = now;
	processes_mark_binaries(pipeline->processes, now);
	binaries_sweep(pipeline->binaries, pipeline->time - MIN(life, pipeline->time),
		       forget_binary, pipeline);
}

static void end_live_round(struct pipeline *pipeline)
{
	uint64_t now = monotonic_ns();

	if (now - pipeline->code_read_at > CODE_LIFE_NS) {
		pipeline->code_read_at = now;
		pipeline->processes->code_epoch++;
	}
	runtimes_update(pipeline->runtimes, pipeline->profile, pipeline->processes->by_pid);
	order_end_round(&pipeline->order);
	walk_batch(pipeline);
	processes_reap(pipeline->processes, pipeline->time);
	if (pipeline->profile->unit == UNIT_MICROSECONDS &&
	    pipeline->time - pipeline->waits_counted_at > WAIT_INTERVAL_NS) {
		tally_all_waits(&pipeline->tally, pipeline->processes, pipeline->time);
		pipeline->waits_counted_at = pipeline->time;
	}
	resync(pipeline);
	namer_exchange(pipeline->namer, pipeline->profile);
	if (now - pipeline->swept_at > SWEEP_INTERVAL_NS && namer_is_idle(pipeline->namer))
		sweep_binaries(pipeline, now);
}

static void end_round(void *context)
{
	struct pipeline *pipeline = context;

	if (pipeline->options.is_live)
		end_live_round(pipeline);
	else
		order_end_round(&pipeline->order);
}

struct event_sink pipeline_sink(struct pipeline *pipeline)
{
	return (struct event_sink){ add_event, end_round, pipeline };
}

void pipeline_wait_for_names(struct pipeline *pipeline)
{
	runtimes_settle(pipeline->runtimes, pipeline->profile);
	namer_finish(pipeline->namer, pipeline->profile);
}

void pipeline_move(struct pipeline *pipeline, struct profile *next)
{
	walk_batch(pipeline);
	pipeline_wait_for_names(pipeline);
	tally_move(&pipeline->tally, pipeline->processes, pipeline->time, next);
	sweep_binaries(pipeline, monotonic_ns());
	runtimes_forget_locations(pipeline->runtimes);
	memset(pipeline->remarks, 0, sizeof(pipeline->remarks));
	interner_free(pipeline->interner);
	pipeline->interner =
		interner_new(next, pipeline->binaries, pipeline->namer, pipeline->runtimes);
	pipeline->profile = next;
}

void pipeline_finish(struct pipeline *pipeline, uint64_t end_time)
{
	order_release_all(&pipeline->order);
	walk_batch(pipeline);
	tally_all_waits(&pipeline->tally, pipeline->processes, end_time);
	if (end_time > pipeline->tally.start_time)
		pipeline->profile->duration_ns =
			MAX(pipeline->profile->duration_ns, end_time - pipeline->tally.start_time);
	pipeline_wait_for_names(pipeline);
}

const struct pipeline_counts *pipeline_counts(const struct pipeline *pipeline)
{
	return &pipeline->counts;
}

void pipeline_report_binaries(const struct pipeline *pipeline)
{
	binaries_report(pipeline->binaries);
	namer_report(pipeline->namer);
	runtimes_report(pipeline->runtimes, pipeline->counts.by_stop[UNSPOOL_STOP_WHOLE] <
						    pipeline->counts.samples * 99 / 100);
}
