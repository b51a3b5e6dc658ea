#include "profiler/pipeline/batch.h"

#include <fcntl.h>
#include <unistd.h>

#include "profiler/events/snapshots.h"
#include "profiler/pipeline/rewalk.h"

/* Stacks are read from a file into this much memory, which stays in the CPU's cache. */
#define STACK_BUFFER_SIZE ((size_t)256 << 10)
/* How much is read above the outermost frame's stack pointer. */
#define OUTER_MARGIN 64

struct batch_walker {
	struct unspool_walker *walker;
	struct rewalker *rewalker;
	/* Where each stack begins in the batch's `frames`, which can move while it grows. */
	guint first_frames[WALK_BATCH];
	/* The first file that stacks were read from, and that file opened again. Both may be -1. */
	int shared_fd;
	int own_fd;
	uint8_t stack_buffer[STACK_BUFFER_SIZE];
};

struct batch *batch_new(void)
{
	struct batch *batch = g_new0(struct batch, 1);

	/* With room reserved, its data is never NULL, even if no stack has a frame. */
	batch->frames = g_array_sized_new(false, false, sizeof(uint64_t), 1);
	return batch;
}

void batch_free(void *pointer)
{
	struct batch *batch = pointer;

	batch_empty(batch);
	g_array_unref(batch->frames);
	g_free(batch);
}

bool batch_add(struct batch *batch, struct event *sample, struct thread *thread)
{
	size_t at = batch->count++;

	batch->events[at] = sample;
	batch->threads[at] = thread;
	batch->outer_sps[at] = thread->outer_sp;
	batch->snapshots[at] =
		event_snapshot(sample, thread->process->space, &batch->ranges[batch->range_count]);
	batch->range_count += batch->snapshots[at].range_count;
	batch->bytes += sample->size;
	return batch->count == WALK_BATCH || batch->bytes > MAX_BATCH_BYTES ||
	       batch->range_count > 2 * WALK_BATCH;
}

void batch_empty(struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		event_free(batch->events[i]);
	batch->count = batch->bytes = batch->range_count = 0;
}

struct batch_walker *batch_walker_new(enum unspool_method method)
{
	struct unspool_walker_options options = { .size = sizeof(options), .method = method };
	struct batch_walker *walker = g_new(struct batch_walker, 1);
	enum unspool_error error = unspool_walker_create(&options, &walker->walker);

	if (error)
		g_error("%s", unspool_error_text(error));
	walker->rewalker = rewalker_new(method);
	walker->shared_fd = walker->own_fd = -1;
	return walker;
}

void batch_walker_free(void *pointer)
{
	struct batch_walker *walker = pointer;

	unspool_walker_destroy(walker->walker);
	rewalker_free(walker->rewalker);
	if (walker->own_fd >= 0)
		close(walker->own_fd);
	g_free(walker);
}

/* How much of a sample's stack to read from its file at first. */
static size_t likely_size(const struct batch *batch, size_t index)
{
	const struct sample_event *sample = &batch->events[index]->sample;
	uint64_t outer_sp = batch->outer_sps[index];

	if (!sample->stack_position)
		return 0;
	if (outer_sp - sample->stack_address >= sample->stack_size)
		return sample->stack_size;
	return MIN(outer_sp - sample->stack_address + OUTER_MARGIN, sample->stack_size);
}

/* Threads that read through one descriptor contend for its reference count. */
static int private_fd(struct batch_walker *walker, int fd)
{
	if (walker->shared_fd < 0) {
		g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);

		walker->shared_fd = fd;
		walker->own_fd = open(path, O_RDONLY | O_CLOEXEC);
	}
	return fd == walker->shared_fd && walker->own_fd >= 0 ? walker->own_fd : fd;
}

/* If the file has been truncated since, the snapshot is that much shorter. */
static void read_stack(struct batch *batch, struct batch_walker *walker, size_t index,
		       size_t offset, size_t size)
{
	const struct sample_event *sample = &batch->events[index]->sample;
	struct unspool_range *range =
		&batch->ranges[batch->snapshots[index].ranges - batch->ranges];
	void *buffer = walker->stack_buffer + offset;
	ssize_t got = pread(private_fd(walker, sample->stack_fd), buffer, size,
			    (off_t)sample->stack_position);

	range->bytes = buffer;
	range->size = (size_t)MAX(got, 0);
}

/* Replaces the walk's result for a sample that has no usable snapshot. */
static void correct_walk(struct unspool_walker *walker, const struct event *event,
			 const struct unspool_space *space, struct unspool_stack *stack)
{
	const struct sample_event *sample = &event->sample;

	if (sample->user_state == USER_STATE_CHAIN) {
		*stack = (struct unspool_stack){ event->data + sample->kernel_count,
						 sample->user_count, UNSPOOL_STOP_NO_RULE };
		unspool_check_chain(walker, space, stack);
	} else if (sample->user_state == USER_STATE_FOREIGN) {
		*stack = (struct unspool_stack){ &sample->pc, 1, UNSPOOL_STOP_NO_RULE };
	} else if (sample->kernel_count && !sample->stack_size && stack->frame_count == 1 &&
		   stack->stop == UNSPOOL_STOP_NO_MAPPING) {
		/* During an exec, the user registers are still those of the old program. */
		*stack = (struct unspool_stack){ NULL, 0, UNSPOOL_STOP_NO_USER_STACK };
	}
}

static void walk(struct batch *batch, struct batch_walker *walker, size_t first, size_t count)
{
	enum unspool_error error = unspool_walk(walker->walker, batch->snapshots + first, count,
						batch->stacks + first);

	if (error)
		g_error("%s", unspool_error_text(error));
}

/* Copies the frames out of the walker. */
static void keep_frames(struct batch *batch, struct batch_walker *walker, size_t index)
{
	struct unspool_stack *stack = &batch->stacks[index];

	correct_walk(walker->walker, batch->events[index], batch->snapshots[index].space, stack);
	walker->first_frames[index] = batch->frames->len;
	g_array_append_vals(batch->frames, stack->frames, stack->frame_count);
}

/* Walks as many samples as the buffer has room for, from `first` on. Returns the next one. */
static size_t walk_some(struct batch *batch, struct batch_walker *walker, size_t first)
{
	size_t end = first, used = 0;
	bool saw_change;

	for (; end < batch->count && used + likely_size(batch, end) <= STACK_BUFFER_SIZE; end++) {
		size_t size = likely_size(batch, end);

		if (size)
			read_stack(batch, walker, end, used, size);
		used += size;
	}
	code_view = batch->view;
	walk(batch, walker, first, end - first);
	saw_change = code_view.saw_change;
	batch->surprises += code_view.surprises;
	for (size_t i = first; i < end; i++) {
		const struct process *process = batch->threads[i]->process;
		/* The code may have been written since our copy of its page was made. */
		bool may_be_stale = process->code.pages && code_misfits(&batch->stacks[i]);

		if (may_be_stale)
			code_view.fresh_since = MAX(code_view.fresh_since, batch->events[i]->time);
		/* Where code has changed, each sample is walked with the code of its own time. */
		if (may_be_stale || (saw_change && (process->code.pages || process->vm)))
			batch->met_rewrite |= rewalk(walker->rewalker, &batch->snapshots[i],
						     batch->events[i]->time, &batch->stacks[i]);
		keep_frames(batch, walker, i);
	}
	return end;
}

/* Whether only a part of the stack was read, and the walk did not end where that presumed. */
static bool needs_whole_stack(const struct batch *batch, size_t index)
{
	const struct unspool_stack *stack = &batch->stacks[index];
	size_t size = likely_size(batch, index);

	return size && size < batch->events[index]->sample.stack_size &&
	       (stack->stop != UNSPOOL_STOP_WHOLE || stack->outer_sp != batch->outer_sps[index]);
}

void batch_walk(struct batch *batch, struct batch_walker *walker)
{
	batch->met_rewrite = false;
	batch->surprises = 0;
	g_array_set_size(batch->frames, 0);
	for (size_t first = 0; first < batch->count;)
		first = walk_some(batch, walker, first);
	for (size_t i = 0; i < batch->count; i++) {
		if (!needs_whole_stack(batch, i))
			continue;
		read_stack(batch, walker, i, 0, batch->events[i]->sample.stack_size);
		walk(batch, walker, i, 1);
		keep_frames(batch, walker, i);
	}
	for (size_t i = 0; i < batch->count; i++)
		batch->stacks[i].frames =
			&g_array_index(batch->frames, uint64_t, walker->first_frames[i]);
}
