#include "bench/corpus.h"

static void world_free(gpointer pointer)
{
	struct world *world = pointer;

	g_array_unref(world->mappings);
	g_free(world);
}

static struct world *add_world(struct corpus *corpus, uint32_t pid, const struct world *copied_from)
{
	struct world *world = g_new(struct world, 1);

	*world = (struct world){ corpus->worlds->len, pid,
				 copied_from ? g_array_copy(copied_from->mappings)
					     : g_array_new(false, false,
							   sizeof(struct mapping_event)) };
	g_ptr_array_add(corpus->worlds, world);
	g_hash_table_insert(corpus->worlds_by_pid, GUINT_TO_POINTER(pid), world);
	return world;
}

static struct world *world_of(const struct corpus *corpus, uint32_t pid)
{
	return g_hash_table_lookup(corpus->worlds_by_pid, GUINT_TO_POINTER(pid));
}

static void add_mapping(struct corpus *corpus, struct world *world,
			const struct mapping_event *added)
{
	const struct world *before = world;

	for (guint i = before->mappings->len; i-- > 0;) {
		const struct mapping_event *old = world_mapping(before, i);

		if (old->start >= added->end || old->end <= added->start)
			continue;
		/* Earlier samples need the replaced mapping, so change a copy. */
		if (world == before)
			world = add_world(corpus, world->pid, before);
		g_array_remove_index(world->mappings, i);
	}
	g_array_append_vals(world->mappings, added, 1);
}

static void handle_ordered_event(void *context, struct event *event)
{
	struct corpus *corpus = context;
	struct world *world = world_of(corpus, event->pid);

	if (event->kind == EVENT_FORK && event->pid == event->tid) {
		add_world(corpus, event->pid, world_of(corpus, event->parent.pid));
	} else if (event->kind == EVENT_NAME && event->is_exec) {
		add_world(corpus, event->pid, NULL);
	} else if (event->kind == EVENT_MAPPING) {
		add_mapping(corpus, world ? world : add_world(corpus, event->pid, NULL),
			    &event->mapping);
	} else if (event->kind == EVENT_SAMPLE && world && event->sample.stack_size &&
		   event->sample.user_state == USER_STATE_SNAPSHOT && !corpus->is_full) {
		corpus->bytes += event->size;
		corpus->is_full = corpus->bytes > MAX_CORPUS_BYTES;
		g_ptr_array_add(corpus->samples, g_steal_pointer(&event));
		g_ptr_array_add(corpus->sample_worlds, world);
	}
	event_free(event);
}

void corpus_init(struct corpus *corpus, bool is_live)
{
	*corpus = (struct corpus){
		.worlds = g_ptr_array_new_with_free_func(world_free),
		.samples = g_ptr_array_new_with_free_func(event_free),
		.sample_worlds = g_ptr_array_new(),
		.binaries = binaries_new(is_live, NULL),
		.worlds_by_pid = g_hash_table_new(NULL, NULL),
	};
	/* The peers borrow each binary's descriptor. */
	corpus->binaries->most_open = SIZE_MAX;
	order_init(&corpus->order, handle_ordered_event, corpus);
}

void corpus_clear(struct corpus *corpus)
{
	order_clear(&corpus->order);
	g_ptr_array_unref(corpus->worlds);
	g_ptr_array_unref(corpus->samples);
	g_ptr_array_unref(corpus->sample_worlds);
	g_hash_table_unref(corpus->worlds_by_pid);
	binaries_free(corpus->binaries);
}

static void add_event(void *context, struct event *event)
{
	struct corpus *corpus = context;

	if (event->kind == EVENT_MAPPING)
		event->mapping.binary = binaries_open(corpus->binaries, event);
	order_add(&corpus->order, event);
}

static void end_round(void *context)
{
	order_end_round(&((struct corpus *)context)->order);
}

struct event_sink corpus_sink(struct corpus *corpus)
{
	return (struct event_sink){ add_event, end_round, corpus };
}

void corpus_finish(struct corpus *corpus)
{
	order_release_all(&corpus->order);
}
