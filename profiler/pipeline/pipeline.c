#include "profiler/pipeline/pipeline.h"

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/events/order.h"
#include "profiler/events/snapshots.h"
#include "profiler/pipeline/heap.h"
#include "profiler/pipeline/interner.h"
#include "profiler/pipeline/stitch.h"
#include "profiler/pipeline/tally.h"
#include "profiler/pipeline/walkers.h"
#include "profiler/runtimes/interpreters.h"
#include "profiler/runtimes/vms.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"

/* How often the time of threads that are still blocked is added to the profile. */
#define WAIT_TALLY_INTERVAL_NS NS_PER_SECOND
/* To resync is to reread a process's mappings from /proc. The delay doubles each time. */
#define FIRST_RESYNC_NS (100 * NS_PER_MS)
#define MAX_RESYNC_DOUBLINGS 8
#define RESEND_INTERVAL_NS (100 * NS_PER_MS)
#define SWEEP_INTERVAL_NS NS_PER_SECOND
/*
 * How long a binary stays open once no process maps it, so that a compiler that is run over and
 * over is parsed once. The time is shorter while many are open.
 */
#define BINARY_TTL_NS (30 * NS_PER_SECOND)
#define SHORT_BINARY_TTL_NS (2 * NS_PER_SECOND)
#define MANY_BINARIES 100
#define WORDS_IN_CACHE_LINE 8
/* A copy of JIT code is read again once it is this old. */
#define JIT_CODE_TTL_NS (4 * NS_PER_MS)
/*
 * Short rounds narrow the time in which JIT code can change unseen. They cost wake-ups, so they
 * last only this long after a process's first such code, or after a change has cut a stack short.
 */
#define HURRY_AT_FIRST_NS NS_PER_SECOND
#define HURRY_AFTER_REWRITE_NS (5 * NS_PER_SECOND)
/*
 * A virtual machine's objects must be read before they, or their process, are gone. So rounds are
 * also short while more than one sample in this many has a surprise: see struct code_view.
 */
#define SAMPLES_PER_SURPRISE 100
#define TOLERATED_SURPRISES 4

struct pipeline {
	struct profile *profile;
	struct pipeline_options options;
	struct pipeline_counts counts;
	struct order order;
	struct binaries *binaries;
	struct processes *processes;
	struct walkers *walkers;
	struct namer *namer;
	struct interner *interner;
	struct runtimes *runtimes;
	struct chain_reader chains;
	struct tally tally;
	struct heap heap;
	/* For each profile that is closed but may lack names: the copier of its open waits to the
	 * next. */
	GQueue closed;
	/* The time of the latest event handled. */
	uint64_t time;
	uint64_t waits_counted_at;
	uint64_t hurry_until;
	/* A leaky bucket: each surprise fills it, and each sample drains it. */
	uint64_t surprise_level;
	uint64_t swept_at;
	/* The pids to resync at the end of this round. */
	GHashTable *resync_pids;
	/* The outer frames that stitch() supplies. */
	GArray *stitched_frames;
	/* For each stop reason, the stack of just its "[incomplete: ...]" frame. 0 until needed. */
	uint32_t stop_roots[STOP_COUNT];
};

static uint32_t push_remark(struct pipeline *pipeline, uint32_t callers, unsigned stop)
{
	g_autofree char *text = g_strdup_printf("[incomplete: %s]", stop_text(stop));

	return profile_push_frame(pipeline->profile, callers,
				  profile_remark(pipeline->profile, text));
}

/* The stack to put a walk's frames under: empty if it is whole, or else "[incomplete: REASON]". */
static uint32_t root_for_stop(struct pipeline *pipeline, enum unspool_stop stop)
{
	if (stop != UNSPOOL_STOP_WHOLE && !pipeline->stop_roots[stop])
		pipeline->stop_roots[stop] = push_remark(pipeline, EMPTY_STACK, stop);
	return pipeline->stop_roots[stop];
}

/*
 * For a walk that met an unmapped address. The kernel does not report every change of the mappings
 * (mremap, for one), and its records can be lost.
 */
static void request_resync(struct pipeline *pipeline, struct process *process)
{
	if (!pipeline->options.is_live || pipeline->time < process->next_resync)
		return;
	process->next_resync =
		pipeline->time + (FIRST_RESYNC_NS << MIN(process->resyncs, MAX_RESYNC_DOUBLINGS));
	process->resyncs++;
	g_hash_table_add(pipeline->resync_pids, GUINT_TO_POINTER(process->pid));
}

/*
 * A process can lack its plan: it was forked before its parent's was sent, or a full table has
 * dropped it.
 */
static void resend_chain_plan(struct pipeline *pipeline, struct process *process,
			      const struct chain_plan *plan)
{
	if (pipeline->time < process->plan_resent_at + RESEND_INTERVAL_NS)
		return;
	process->plan_resent_at = pipeline->time;
	pipeline->options.set_chain_plan(pipeline->options.context, process->pid, plan);
}

/* Leaves the sample's language frames, if it has any, in the chain reader. */
static enum chain_fault read_chain(struct pipeline *pipeline, const struct event *event,
				   struct process *process, const struct unspool_snapshot *snapshot,
				   const struct unspool_stack *stack)
{
	struct chain_plan plan;
	enum chain_fault fault;

	if (!pipeline->options.set_chain_plan || !stack->frame_count ||
	    !chain_plan_of_process(process, &plan)) {
		if (pipeline->chains.chain.frames->len)
			chain_empty(&pipeline->chains.chain);
		return CHAIN_WHOLE;
	}
	fault = chain_reader_merge(
		&pipeline->chains, process,
		&(struct sampled_chain){
			event->sample.chain_root,
			event_chain(event),
			event->sample.chain_size,
			{ process_read_by_id, GUINT_TO_POINTER(process->live_tid) } },
		snapshot, stack, pipeline->options.method);
	if (fault || !event->sample.chain_root)
		resend_chain_plan(pipeline, process, &plan);
	return fault;
}

/* The stack of a walk's callers: a remark, what --stitch supplies, or nothing. */
static uint32_t outer_stack(struct pipeline *pipeline, const struct event *event,
			    struct thread *thread, const struct unspool_snapshot *snapshot,
			    const struct unspool_stack *stack)
{
	const struct pipeline_options *options = &pipeline->options;
	uint32_t callers;

	if (!options->stitches ||
	    !stitch(thread, snapshot, options->method, stack, pipeline->stitched_frames))
		return root_for_stop(pipeline, stack->stop);
	callers = interner_push(pipeline->interner, EMPTY_STACK, thread->process, event->time,
				(void *)pipeline->stitched_frames->data,
				pipeline->stitched_frames->len);
	pipeline->counts.stitched++;
	return profile_push_frame(pipeline->profile, callers,
				  profile_remark(pipeline->profile, "[stitched]"));
}

static bool has_gap(const struct unspool_stack *stack)
{
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		if (label_of_entry(stack->frames[i]) == LABEL_GAP)
			return true;
	}
	return false;
}

static uint32_t user_stack(struct pipeline *pipeline, const struct event *event,
			   struct thread *thread, const struct unspool_snapshot *snapshot,
			   const struct unspool_stack *stack, unsigned *stop_ret)
{
	const struct pipeline_options *options = &pipeline->options;
	struct process *process = thread->process;
	enum chain_fault fault;
	uint32_t callers;

	/* For the cursors that walk it again. */
	code_view.first = code_view.last = event->time;
	if (stack->stop == UNSPOOL_STOP_WHOLE)
		thread->outer_sp = stack->outer_sp;
	/* An exiting thread has lost its memory, so use the stack from the start of its exit. */
	if (thread->last_stack &&
	    (stack->stop == UNSPOOL_STOP_NO_USER_STACK || !event->sample.stack_size)) {
		*stop_ret = thread->last_stop;
		return thread->last_stack;
	}
	if (stack->stop == UNSPOOL_STOP_NO_MAPPING)
		request_resync(pipeline, process);
	if (options->set_plan &&
	    stack_extents_learn(&process->extents,
				&(struct walked_sample){ event, snapshot, stack, options->method,
							 options->stack_size }))
		options->set_plan(options->context, process->pid, &process->extents.plan);
	callers = outer_stack(pipeline, event, thread, snapshot, stack);
	fault = read_chain(pipeline, event, process, snapshot, stack);
	if (fault)
		callers = push_remark(pipeline, callers, STOP_FOR_CHAIN(fault));
	else if (process->vm && has_gap(stack))
		fault = CHAIN_IN_HEAP;
	*stop_ret = stack->stop || !fault ? stack->stop : STOP_FOR_CHAIN(fault);
	return interner_push_merged(pipeline->interner, callers, process, event->time, stack,
				    &pipeline->chains.chain);
}

static void add_sample(struct pipeline *pipeline, const struct event *event, struct thread *thread,
		       const struct unspool_snapshot *snapshot, struct unspool_stack *stack)
{
	unsigned stop;
	uint32_t id = user_stack(pipeline, event, thread, snapshot, stack, &stop);

	if (event->sample.role == ROLE_EXITING) {
		thread->last_stack = id;
		thread->last_stop = stop;
		return;
	}
	if (event->sample.role == ROLE_ALLOCATING)
		heap_allocate(&pipeline->heap, thread, event, id);
	else
		tally_sample(&pipeline->tally, thread, event,
			     interner_push(pipeline->interner, id, NULL, 0, event->data,
					   event->sample.kernel_count));
	pipeline->counts.samples++;
	pipeline->counts.running +=
		event->sample.role == ROLE_RUNNING && !event->sample.event_index;
	pipeline->counts.by_stop[stop]++;
}

static void set_pace(struct pipeline *pipeline, const struct batch *batch)
{
	uint64_t *level = &pipeline->surprise_level;

	*level += (uint64_t)batch->surprises * SAMPLES_PER_SURPRISE;
	*level -= MIN(*level, batch->count);
	if (*level > TOLERATED_SURPRISES * SAMPLES_PER_SURPRISE) {
		*level = 0;
		pipeline->hurry_until =
			MAX(pipeline->hurry_until, pipeline->time + HURRY_AT_FIRST_NS);
	}
	if (batch->met_rewrite)
		pipeline->hurry_until = pipeline->time + HURRY_AFTER_REWRITE_NS;
}

static void add_batch(void *context, struct batch *batch)
{
	struct pipeline *pipeline = context;

	set_pace(pipeline, batch);
	/* Another CPU may have written them. */
	for (guint i = 0; i < batch->frames->len; i += WORDS_IN_CACHE_LINE)
		__builtin_prefetch(&g_array_index(batch->frames, uint64_t, i));
	for (size_t i = 0; i < batch->count; i++) {
		add_sample(pipeline, batch->events[i], batch->threads[i], &batch->snapshots[i],
			   &batch->stacks[i]);
		batch->threads[i]->process->samples_in_batches--;
	}
}

static void flush_batches(struct pipeline *pipeline)
{
	walkers_flush(pipeline->walkers, pipeline->processes->code_fresh_since);
	heap_apply_frees(&pipeline->heap, UINT64_MAX);
}

static void queue_sample(struct pipeline *pipeline, struct event *event)
{
	struct thread *thread;

	/*
	 * Creating a thread can free an older one with the same tid, which a batch may point to.
	 */
	if (!processes_knows(pipeline->processes, event))
		flush_batches(pipeline);
	thread = processes_thread(pipeline->processes, event);
	if (pipeline->options.is_live && thread_is_sampled_twice(thread, &event->sample)) {
		event_free(event);
		return;
	}
	if (thread->process->is_narrow && (event->sample.user_state == USER_STATE_FOREIGN ||
					   event->sample.user_state == USER_STATE_SNAPSHOT))
		sample_narrow(&event->sample);
	thread->process->samples_in_batches++;
	if (batch_add(walkers_open_batch(pipeline->walkers), event, thread))
		walkers_submit(pipeline->walkers, pipeline->processes->code_fresh_since);
}

/* Whether an event could change or free something that the samples in batches refer to. */
static bool affects_batches(struct pipeline *pipeline, const struct event *event)
{
	if (event->kind == EVENT_MAPPING || event->kind == EVENT_NAME)
		return !processes_knows(pipeline->processes, event) ||
		       processes_thread(pipeline->processes, event)->process->samples_in_batches;
	return event->kind != EVENT_TICK && event->kind != EVENT_IDENTITY;
}

static void request_resync_of_all(struct pipeline *pipeline)
{
	GHashTableIter at;
	gpointer pid;

	for (g_hash_table_iter_init(&at, pipeline->processes->by_pid);
	     g_hash_table_iter_next(&at, &pid, NULL);)
		g_hash_table_add(pipeline->resync_pids, pid);
}

static void handle_in_order(void *context, struct event *event)
{
	struct pipeline *pipeline = context;

	pipeline->time = MAX(pipeline->time, event->time);
	if (event->kind == EVENT_SAMPLE) {
		queue_sample(pipeline, event);
		return;
	}
	if (event->kind == EVENT_FREE) {
		heap_queue_free(&pipeline->heap, event);
		return;
	}
	if (affects_batches(pipeline, event))
		flush_batches(pipeline);
	if (event->kind == EVENT_PREEMPT)
		tally_preempt(processes_thread(pipeline->processes, event));
	if (event->kind == EVENT_RESUME || event->kind == EVENT_EXIT)
		tally_end_wait(&pipeline->tally, processes_thread(pipeline->processes, event),
			       event->time);
	if (event->kind == EVENT_GAP)
		request_resync_of_all(pipeline);
	runtimes_apply(pipeline->runtimes, event);
	processes_apply(pipeline->processes, event);
	event_free(event);
}

struct pipeline *pipeline_new(struct profile *profile, const struct pipeline_options *options)
{
	struct pipeline *pipeline = g_new0(struct pipeline, 1);

	pipeline->profile = profile;
	pipeline->options = *options;
	order_init(&pipeline->order, handle_in_order, pipeline);
	pipeline->binaries = binaries_new(options->is_live, options->naming.debug_directories);
	pipeline->binaries->recorded_at = options->recorded_at;
	pipeline->binaries->folders = options->folders;
	pipeline->processes = processes_new(options->is_live, &vm_hooks);
	pipeline->walkers = walkers_new(options->method, add_batch, pipeline);
	pipeline->namer = namer_new(&pipeline->options.naming);
	pipeline->runtimes = runtimes_new(options->is_live);
	pipeline->interner =
		interner_new(profile, pipeline->binaries, pipeline->namer, pipeline->runtimes);
	pipeline->tally = (struct tally){ profile, options->start_time, options->start_time };
	pipeline->heap = (struct heap){ &pipeline->tally, pipeline->processes };
	chain_reader_init(&pipeline->chains);
	pipeline->resync_pids = g_hash_table_new(NULL, NULL);
	pipeline->stitched_frames = g_array_new(false, false, sizeof(uint64_t));
	return pipeline;
}

static void free_copier(gpointer copier)
{
	stack_copier_clear(copier);
	g_free(copier);
}

void pipeline_free(struct pipeline *pipeline)
{
	walkers_free(pipeline->walkers);
	heap_clear(&pipeline->heap);
	g_queue_clear_full(&pipeline->closed, free_copier);
	interner_free(pipeline->interner);
	runtimes_free(pipeline->runtimes);
	chain_reader_clear(&pipeline->chains);
	g_hash_table_unref(pipeline->resync_pids);
	g_array_unref(pipeline->stitched_frames);
	namer_free(pipeline->namer);
	order_clear(&pipeline->order);
	processes_free(pipeline->processes);
	binaries_free(pipeline->binaries);
	g_free(pipeline);
}

/* As early as can be, for a sample taken before this has no chain. */
static void detect_interpreter(struct pipeline *pipeline, const struct event *event)
{
	struct chain_plan plan;

	if (pipeline->options.is_live)
		runtimes_search(event->mapping.binary);
	if (pipeline->options.set_chain_plan && chain_plan_of_mapping(&event->mapping, &plan))
		pipeline->options.set_chain_plan(pipeline->options.context, event->pid, &plan);
}

static void add_event(void *context, struct event *event)
{
	struct pipeline *pipeline = context;

	if (event->kind == EVENT_MAPPING) {
		event->mapping.binary = binaries_open(pipeline->binaries, event);
		detect_interpreter(pipeline, event);
		if (runtimes_detect(pipeline->runtimes, event))
			pipeline->hurry_until =
				MAX(pipeline->hurry_until, monotonic_ns() + HURRY_AT_FIRST_NS);
	}
	order_add(&pipeline->order, event);
}

static void resync(struct pipeline *pipeline)
{
	GHashTableIter at;
	gpointer pid;

	for (g_hash_table_iter_init(&at, pipeline->resync_pids);
	     g_hash_table_iter_next(&at, &pid, NULL); g_hash_table_iter_remove(&at)) {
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

/*
 * Closes the binaries that nothing has referred to for a while. Whatever refers to one marks it
 * just before, so no clock decides whether it is in use. The namer must be idle.
 */
static void sweep_binaries(struct pipeline *pipeline, uint64_t now)
{
	uint64_t ttl =
		pipeline->binaries->all->len > MANY_BINARIES ? SHORT_BINARY_TTL_NS : BINARY_TTL_NS;
	const GPtrArray *waiting = pipeline->order.waiting;

	pipeline->swept_at = now;
	processes_mark_binaries(pipeline->processes, now);
	for (guint i = 0; i < waiting->len; i++) {
		const struct event *event = waiting->pdata[i];

		if (event->kind == EVENT_MAPPING)
			event->mapping.binary->used_at = now;
	}
	binaries_sweep(pipeline->binaries, now - MIN(ttl, now), forget_binary, pipeline);
}

static void end_live_round(struct pipeline *pipeline)
{
	uint64_t now = monotonic_ns();

	pipeline->processes->code_fresh_since = now - JIT_CODE_TTL_NS;
	runtimes_update(pipeline->runtimes, pipeline->profile, pipeline->processes->by_pid);
	order_end_round(&pipeline->order);
	flush_batches(pipeline);
	processes_reap(pipeline->processes, pipeline->time);
	if (pipeline->profile->unit == UNIT_MICROSECONDS &&
	    pipeline->time - pipeline->waits_counted_at > WAIT_TALLY_INTERVAL_NS) {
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

static bool wants_short_rounds(void *context)
{
	return monotonic_ns() < ((struct pipeline *)context)->hurry_until;
}

static size_t held_bytes(void *context)
{
	const struct pipeline *pipeline = context;

	return pipeline->order.waiting_bytes + walkers_held_bytes(pipeline->walkers);
}

struct event_sink pipeline_sink(struct pipeline *pipeline)
{
	return (struct event_sink){ add_event,	end_round,
				    pipeline,	wants_short_rounds,
				    held_bytes, .reads_stacks = !pipeline->options.stitches };
}

bool pipeline_wait_for_names(struct pipeline *pipeline, uint64_t longest_ns)
{
	runtimes_settle(pipeline->runtimes, pipeline->profile);
	namer_exchange(pipeline->namer, pipeline->profile);
	return namer_wait(pipeline->namer, pipeline->profile, longest_ns);
}

bool pipeline_complete_oldest(struct pipeline *pipeline, uint64_t longest_ns)
{
	struct stack_copier *copier = g_queue_peek_head(&pipeline->closed);

	if (!copier || !namer_wait(pipeline->namer, copier->from, longest_ns))
		return false;
	stack_copier_copy_names(copier);
	free_copier(g_queue_pop_head(&pipeline->closed));
	return true;
}

void pipeline_move(struct pipeline *pipeline, struct profile *next)
{
	struct stack_copier *copier = g_new(struct stack_copier, 1);

	flush_batches(pipeline);
	pipeline_wait_for_names(pipeline, 0);
	stack_copier_init(copier, pipeline->profile, next);
	tally_move(&pipeline->tally, pipeline->processes, pipeline->time, copier);
	heap_move(&pipeline->heap, copier);
	g_queue_push_tail(&pipeline->closed, copier);
	runtimes_forget_locations(pipeline->runtimes);
	memset(pipeline->stop_roots, 0, sizeof(pipeline->stop_roots));
	interner_free(pipeline->interner);
	pipeline->interner =
		interner_new(next, pipeline->binaries, pipeline->namer, pipeline->runtimes);
	pipeline->profile = next;
}

void pipeline_finish(struct pipeline *pipeline, uint64_t end_time)
{
	order_release_all(&pipeline->order);
	flush_batches(pipeline);
	tally_all_waits(&pipeline->tally, pipeline->processes, end_time);
	if (end_time > pipeline->tally.start_time)
		pipeline->profile->duration_ns =
			MAX(pipeline->profile->duration_ns, end_time - pipeline->tally.start_time);
	runtimes_settle(pipeline->runtimes, pipeline->profile);
	namer_finish(pipeline->namer, pipeline->profile);
}

const struct pipeline_counts *pipeline_counts(const struct pipeline *pipeline)
{
	return &pipeline->counts;
}

void pipeline_report_binaries(const struct pipeline *pipeline)
{
	binaries_report(pipeline->binaries);
	namer_report(pipeline->namer);
	interpreters_report(pipeline->binaries, pipeline->options.chain_advice);
	vms_report(pipeline->binaries);
	runtimes_report(pipeline->runtimes, pipeline->counts.by_stop[UNSPOOL_STOP_WHOLE] <
						    pipeline->counts.samples * 99 / 100);
}
