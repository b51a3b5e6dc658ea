#include "profiler/pipeline/heap.h"

#include "report/model/values.h"

struct block {
	uint64_t allocated_at;
	/* As they are in the profile. */
	struct profile_sample objects;
	struct profile_sample bytes;
};

void heap_clear(struct heap *heap)
{
	g_queue_clear_full(&heap->frees, event_free);
}

static void release(struct heap *heap, struct process *process, uint64_t address, uint64_t time)
{
	const struct block *block =
		process->blocks ? g_hash_table_lookup(process->blocks, GSIZE_TO_POINTER(address))
				: NULL;
	struct profile_release end = { time - MIN(time, heap->tally->start_time) };

	/* realloc reports its free late, when the address may hold a newer block. */
	if (!block || block->allocated_at > time)
		return;
	end.sample = block->objects;
	profile_add_release(heap->tally->profile, &end);
	end.sample = block->bytes;
	if (end.sample.weight)
		profile_add_release(heap->tally->profile, &end);
	g_hash_table_remove(process->blocks, GSIZE_TO_POINTER(address));
}

/* So that the function that called the allocator is the innermost. */
static uint32_t without_allocator(const struct profile *profile, uint32_t stack, bool is_in_hooks)
{
	const struct profile_stack *frame = profile_stack(profile, stack);
	uint32_t binary = stack ? profile_location(profile, frame->location)->binary : 0;

	while (binary && frame->callers &&
	       profile_location(profile, frame->location)->binary == binary) {
		frame = profile_stack(profile, stack = frame->callers);
		if (!is_in_hooks)
			break;
	}
	return stack;
}

void heap_allocate(struct heap *heap, struct thread *thread, const struct event *event,
		   uint32_t stack)
{
	const struct sample_event *sample = &event->sample;
	struct profile_sample objects = { .weight = sample->objects, .value = ALLOC_OBJECTS };
	struct profile_sample bytes = { .weight = sample->event_count, .value = ALLOC_SPACE };
	struct process *process = thread->process;
	struct block block = { event->time };

	objects.stack = bytes.stack =
		without_allocator(heap->tally->profile, stack, sample->is_in_hooks);
	heap_apply_frees(heap, event->time);
	tally_add(heap->tally, thread, event->time, objects);
	tally_add(heap->tally, thread, event->time, bytes);
	if (!sample->block)
		return;
	/* Whatever was at this address has been freed, seen or not. */
	release(heap, process, sample->block, event->time);
	objects.value = INUSE_OBJECTS;
	bytes.value = INUSE_SPACE;
	block.objects = tally_add(heap->tally, thread, event->time, objects);
	block.bytes = tally_add(heap->tally, thread, event->time, bytes);
	if (!process->blocks)
		process->blocks = g_hash_table_new_full(pair_hash, NULL, NULL, g_free);
	g_hash_table_insert(process->blocks, GSIZE_TO_POINTER(sample->block),
			    g_memdup2(&block, sizeof(block)));
}

void heap_queue_free(struct heap *heap, struct event *event)
{
	g_queue_push_tail(&heap->frees, event);
}

void heap_apply_frees(struct heap *heap, uint64_t time)
{
	for (struct event *event; (event = g_queue_peek_head(&heap->frees)) && event->time <= time;
	     event_free(g_queue_pop_head(&heap->frees))) {
		struct process *process =
			g_hash_table_lookup(heap->processes->by_pid, GUINT_TO_POINTER(event->pid));

		if (process)
			release(heap, process, event->freed_block, event->time);
	}
}

static void move_sample(struct profile_sample *sample, struct stack_copier *copier)
{
	if (!sample->weight)
		return;
	sample->time = 0;
	sample->thread =
		profile_add_thread(copier->into, profile_thread(copier->from, sample->thread));
	sample->stack = stack_copy(copier, sample->stack);
	profile_add_sample(copier->into, sample);
}

void heap_move(struct heap *heap, struct stack_copier *copier)
{
	g_autoptr(GHashTable) running = g_hash_table_new(NULL, NULL);
	GHashTableIter at, in_process;
	gpointer thread, block;

	for (g_hash_table_iter_init(&at, heap->processes->threads);
	     g_hash_table_iter_next(&at, NULL, &thread);) {
		if (!((struct thread *)thread)->exit_time)
			g_hash_table_add(running, ((struct thread *)thread)->process);
	}
	for (g_hash_table_iter_init(&at, heap->processes->by_pid);
	     g_hash_table_iter_next(&at, NULL, &block);) {
		struct process *process = block;

		if (!g_hash_table_contains(running, process))
			g_clear_pointer(&process->blocks, g_hash_table_unref);
		if (!process->blocks)
			continue;
		for (g_hash_table_iter_init(&in_process, process->blocks);
		     g_hash_table_iter_next(&in_process, NULL, &block);) {
			move_sample(&((struct block *)block)->objects, copier);
			move_sample(&((struct block *)block)->bytes, copier);
		}
	}
}
