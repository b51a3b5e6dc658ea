#include "profiler/pipeline/pipeline.h"

#include "profiler/error.h"
#include "profiler/pipeline/interner.h"
#include "profiler/pipeline/order.h"
#include "profiler/pipeline/processes.h"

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
	/* For each reason, the stack that holds only its remark. 0 until it is needed. */
	uint32_t remarks[STOP_COUNT];

	/* Samples that wait to be walked. No other event comes between them. */
	size_t batch_count;
	size_t batch_bytes;
	struct event *events[WALK_BATCH];
	struct thread *threads[WALK_BATCH];
	struct unspool_range ranges[WALK_BATCH];
	struct unspool_snapshot snapshots[WALK_BATCH];
	struct unspool_stack stacks[WALK_BATCH];
};

struct unspool_snapshot event_snapshot(const struct event *event, const struct unspool_space *space,
				       struct unspool_range *range)
{
	const struct sample_event *sample = &event->sample;

	*range = (struct unspool_range){ sample->stack_address, sample->stack_size,
					 event_stack(event) };
	return (struct unspool_snapshot){
		.space = space,
		.pc = sample->pc,
		.registers = sample->registers,
		.known_registers =
			sample->user_state == USER_STATE_SNAPSHOT ? sample->known_registers : 0,
		.ranges = range,
		.range_count = 1,
	};
}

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

static uint32_t thread_id(struct pipeline *pipeline, struct thread *thread)
{
	const struct process *process = thread->process;

	if (thread->profile_id == NOT_IN_PROFILE ||
	    strcmp(thread->profiled_process_name, process->name) != 0) {
		struct profile_thread named = { process->pid, thread->tid, process->name,
						thread->name };

		thread->profile_id = profile_add_thread(pipeline->profile, &named);
		g_strlcpy(thread->profiled_process_name, process->name, NAME_SIZE);
	}
	return thread->profile_id;
}

static void add_sample(struct pipeline *pipeline, const struct event *event, struct thread *thread,
		       struct unspool_stack *stack)
{
	const struct unspool_space *space = thread->process->space;
	struct pipeline_options *options = &pipeline->options;
	struct profile_sample sample = { .weight = 1, .cpu = event->sample.cpu };

	complete_stack(pipeline, event, space, stack);
	if (!options->start_time)
		options->start_time = event->time;
	sample.time = event->time - MIN(event->time, options->start_time);
	sample.thread = thread_id(pipeline, thread);
	sample.stack = interner_push(pipeline->interner, stack_of_stop(pipeline, stack->stop),
				     space, stack->frames, stack->frame_count);
	sample.stack = interner_push(pipeline->interner, sample.stack, NULL, event->data,
				     event->sample.kernel_count);
	profile_add_sample(pipeline->profile, &sample);
	pipeline->profile->duration_ns = MAX(pipeline->profile->duration_ns, sample.time + 1);
	pipeline->counts.samples++;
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
			   &pipeline->stacks[i]);
		g_free(pipeline->events[i]);
	}
	pipeline->batch_count = pipeline->batch_bytes = 0;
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
	at = pipeline->batch_count++;
	pipeline->events[at] = event;
	pipeline->threads[at] = thread;
	pipeline->snapshots[at] =
		event_snapshot(event, thread->process->space, &pipeline->ranges[at]);
	pipeline->batch_bytes += event->size;
	if (pipeline->batch_count == WALK_BATCH || pipeline->batch_bytes > MAX_BATCH_BYTES)
		walk_batch(pipeline);
}

static void handle_in_order(void *context, struct event *event)
{
	struct pipeline *pipeline = context;

	if (event->kind == EVENT_SAMPLE) {
		queue_sample(pipeline, event);
		return;
	}
	walk_batch(pipeline);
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
	pipeline->interner = interner_new(profile, pipeline->binaries, pipeline->namer);
	return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
	for (size_t i = 0; i < pipeline->batch_count; i++)
		g_free(pipeline->events[i]);
	interner_free(pipeline->interner);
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

	if (event->kind == EVENT_MAPPING)
		event->mapping.binary = binaries_open(pipeline->binaries, event);
	order_add(&pipeline->order, event);
}

static void end_round(void *context)
{
	struct pipeline *pipeline = context;

	order_end_round(&pipeline->order);
	if (!pipeline->options.is_live)
		return;
	walk_batch(pipeline);
	namer_exchange(pipeline->namer, pipeline->profile);
}

struct event_sink pipeline_sink(struct pipeline *pipeline)
{
	return (struct event_sink){ add_event, end_round, pipeline };
}

void pipeline_wait_for_names(struct pipeline *pipeline)
{
	namer_finish(pipeline->namer, pipeline->profile);
}

void pipeline_finish(struct pipeline *pipeline)
{
	order_release_all(&pipeline->order);
	walk_batch(pipeline);
	namer_finish(pipeline->namer, pipeline->profile);
}

const struct pipeline_counts *pipeline_counts(const struct pipeline *pipeline)
{
	return &pipeline->counts;
}

void pipeline_report_binaries(const struct pipeline *pipeline)
{
	const GPtrArray *all = pipeline->binaries->all;

	for (guint i = 0; i < all->len; i++) {
		const struct binary *binary = all->pdata[i];

		if (binary->problem && binary->profile_id != NOT_IN_PROFILE)
			say("%s was not used: %s", binary->path, binary->problem);
		if (binary->stand_in && binary->profile_id != NOT_IN_PROFILE)
			say("%s was not used: %s. perf's copy in ~/.debug was", binary->path,
			    binary->stand_in);
	}
	namer_report(pipeline->namer);
}
