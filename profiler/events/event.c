/*
 * Events are freed in nearly the order in which they were made, so each thread cuts them from a
 * block, which is freed with its last event. That spares a malloc for each sample.
 */
#include "profiler/events/event.h"

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
/* Each event then has its own allocation, whose bounds ASan checks. */
#define BLOCK_SIZE ((size_t)0)
#else
/* Below malloc's threshold for mmap, so that freed blocks are reused without page faults. */
#define BLOCK_SIZE ((size_t)120 << 10)
#endif

/* This reference to the thread's current block is dropped when the thread ends. */
static GPrivate current_block = G_PRIVATE_INIT(g_atomic_rc_box_release);
static _Thread_local char *block;
static _Thread_local size_t block_left;

static struct event *allocate(size_t size, void **block_ret)
{
	struct event *event;

	size = (size + _Alignof(struct event) - 1) & ~(_Alignof(struct event) - 1);
	if (size > BLOCK_SIZE / 4)
		return *block_ret = g_atomic_rc_box_alloc(size);
	if (size > block_left) {
		block = g_atomic_rc_box_alloc(BLOCK_SIZE);
		block_left = BLOCK_SIZE;
		g_private_replace(&current_block, block);
	}
	event = (void *)(block + BLOCK_SIZE - block_left);
	block_left -= size;
	*block_ret = g_atomic_rc_box_acquire(block);
	return event;
}

struct event *event_new_like(const struct event *head, size_t data_size)
{
	void *own_block;
	struct event *event = allocate(sizeof(*event) + data_size, &own_block);

	memcpy(event, head, sizeof(*event));
	event->block = own_block;
	event->size = (uint32_t)(sizeof(*event) + data_size);
	return event;
}

struct event *event_new(enum event_kind kind, size_t data_size)
{
	return event_new_like(&(struct event){ .kind = kind }, data_size);
}

void event_free(void *event)
{
	if (event)
		g_atomic_rc_box_release(((struct event *)event)->block);
}

void sample_weigh_allocation(struct sample_event *sample, uint64_t size, uint64_t hits,
			     uint64_t interval)
{
	uint64_t bytes = hits ? MIN(hits, 2) * interval : size, each = MAX(size, 1);

	sample->role = ROLE_ALLOCATING;
	sample->event_count = size ? bytes : 0;
	/* Rounding up with the fraction's probability keeps the sums unbiased. */
	sample->objects =
		!hits ? 1
		      : bytes / each + (g_random_double() * (double)each < (double)(bytes % each));
}

void event_sink_add_all(const struct event_sink *sink, GPtrArray *events)
{
	for (guint i = 0; i < events->len; i++)
		sink->add(sink->context, events->pdata[i]);
	g_ptr_array_unref(events);
}
