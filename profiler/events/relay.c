#include "profiler/events/relay.h"

#define PARCEL_COUNT 4
#define PARCEL_EVENTS 1024
#define PARCEL_BYTES ((size_t)1 << 20)

struct parcel {
	size_t count;
	size_t bytes;
	bool is_last;
	/* NULL stands for the end of a round. */
	struct event *events[PARCEL_EVENTS];
};

struct relay {
	void (*produce)(void *context, const struct event_sink *sink);
	void *context;
	bool reads_stacks;
	/* The parcels go round between these two, which bounds how far the source runs ahead. */
	GAsyncQueue *empty;
	GAsyncQueue *full;
	struct parcel *filling;
	struct parcel parcels[PARCEL_COUNT];
};

static void add_event(void *context, struct event *event)
{
	struct relay *relay = context;
	struct parcel *parcel = relay->filling;

	parcel->events[parcel->count++] = event;
	parcel->bytes += event ? event->size : 0;
	if (parcel->count == PARCEL_EVENTS || parcel->bytes >= PARCEL_BYTES) {
		g_async_queue_push(relay->full, parcel);
		relay->filling = g_async_queue_pop(relay->empty);
	}
}

static void end_round(void *context)
{
	add_event(context, NULL);
}

static gpointer source_thread(gpointer context)
{
	struct relay *relay = context;
	struct event_sink sink = { add_event, end_round, relay,
				   .reads_stacks = relay->reads_stacks };

	relay->filling = g_async_queue_pop(relay->empty);
	relay->produce(relay->context, &sink);
	relay->filling->is_last = true;
	g_async_queue_push(relay->full, relay->filling);
	return NULL;
}

void relay_run(void (*produce)(void *context, const struct event_sink *sink), void *context,
	       const struct event_sink *sink)
{
	g_autoptr(GAsyncQueue) empty = g_async_queue_new(), full = g_async_queue_new();
	struct relay relay = { produce, context, sink->reads_stacks, empty, full };
	GThread *thread;

	for (size_t i = 0; i < PARCEL_COUNT; i++)
		g_async_queue_push(empty, &relay.parcels[i]);
	thread = g_thread_new("read", source_thread, &relay);
	for (bool has_ended = false; !has_ended;) {
		struct parcel *parcel = g_async_queue_pop(full);

		for (size_t i = 0; i < parcel->count; i++) {
			if (parcel->events[i])
				sink->add(sink->context, parcel->events[i]);
			else
				sink->end_round(sink->context);
		}
		has_ended = parcel->is_last;
		parcel->count = parcel->bytes = 0;
		g_async_queue_push(empty, parcel);
	}
	g_thread_join(thread);
}
