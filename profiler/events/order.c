#include "profiler/events/order.h"

void order_init(struct order *order, void (*release)(void *context, struct event *event),
		void *context)
{
	*order = (struct order){ .waiting = g_ptr_array_new(),
				 .release = release,
				 .context = context };
}

void order_clear(struct order *order)
{
	g_ptr_array_set_free_func(order->waiting, event_free);
	g_ptr_array_unref(order->waiting);
}

static int compare_times(gconstpointer a, gconstpointer b)
{
	uint64_t left = (*(struct event *const *)a)->time,
		 right = (*(struct event *const *)b)->time;

	return (left > right) - (left < right);
}

/* Releases the events up to `time`, and more if need be, to keep at most `bytes`. */
static void release(struct order *order, uint64_t time, size_t bytes)
{
	guint count = 0;

	/* The sort is stable. */
	g_ptr_array_sort(order->waiting, compare_times);
	for (; count < order->waiting->len; count++) {
		struct event *event = order->waiting->pdata[count];

		if (event->time > time && order->waiting_bytes <= bytes)
			break;
		order->waiting_bytes -= event->size;
		order->release(order->context, event);
	}
	if (count)
		g_ptr_array_remove_range(order->waiting, 0, count);
}

void order_add(struct order *order, struct event *event)
{
	g_ptr_array_add(order->waiting, event);
	order->waiting_bytes += event->size;
	order->newest = MAX(order->newest, event->time);
	/* A source that never ends its round must not fill memory. */
	if (order->waiting_bytes > MAX_QUEUED_BYTES)
		release(order, 0, MAX_QUEUED_BYTES / 2);
}

void order_end_round(struct order *order)
{
	release(order, order->newest_before_round, SIZE_MAX);
	order->newest_before_round = order->newest;
}

void order_release_all(struct order *order)
{
	release(order, UINT64_MAX, 0);
}
