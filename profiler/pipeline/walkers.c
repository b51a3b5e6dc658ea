#include "profiler/pipeline/walkers.h"

#include <sched.h>

/* More would only wait for the one thread that orders samples and interns their stacks. */
#define MAX_WALKERS 8
#define BATCHES_PER_WALKER 4
#define MAX_BATCHES ((size_t)MAX_WALKERS * BATCHES_PER_WALKER)
/* A new walker must find every rule again, which pays only in a long recording. */
#define SAMPLES_PER_WALKER 30000

struct slot {
	struct batch *batch;
	bool is_walked;
};

struct walkers {
	enum unspool_method method;
	void (*finish)(void *context, struct batch *batch);
	void *context;
	size_t cpu_count;
	uint64_t samples;
	GPtrArray *helpers;
	struct batch *open;
	GPtrArray *spare_batches;

	/* Guards the rest, which only the calling thread may read without it. */
	GMutex lock;
	GCond has_work;
	GCond has_walked;
	bool is_ending;
	/* Batch number N is in slot N % MAX_BATCHES. These count those that have got that far. */
	struct slot slots[MAX_BATCHES];
	uint64_t submitted;
	uint64_t taken;
	uint64_t finished;
	/* A walker belongs to no thread, so that the warmest one always goes first. */
	size_t walker_count;
	struct batch_walker *walkers[MAX_WALKERS];
	bool is_busy[MAX_WALKERS];
};

struct walkers *walkers_new(enum unspool_method method,
			    void (*finish)(void *context, struct batch *batch), void *context)
{
	struct walkers *walkers = g_new0(struct walkers, 1);
	cpu_set_t allowed;

	walkers->method = method;
	walkers->finish = finish;
	walkers->context = context;
	walkers->cpu_count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
				     ? (size_t)MIN(CPU_COUNT(&allowed), MAX_WALKERS)
				     : MAX_WALKERS;
	walkers->helpers = g_ptr_array_new();
	walkers->open = batch_new();
	walkers->spare_batches = g_ptr_array_new_with_free_func(batch_free);
	walkers->walker_count = 1;
	g_mutex_init(&walkers->lock);
	g_cond_init(&walkers->has_work);
	g_cond_init(&walkers->has_walked);
	return walkers;
}

void walkers_free(struct walkers *walkers)
{
	g_mutex_lock(&walkers->lock);
	walkers->is_ending = true;
	g_cond_broadcast(&walkers->has_work);
	g_mutex_unlock(&walkers->lock);
	for (guint i = 0; i < walkers->helpers->len; i++)
		g_thread_join(walkers->helpers->pdata[i]);
	for (; walkers->finished < walkers->submitted; walkers->finished++)
		batch_free(walkers->slots[walkers->finished % MAX_BATCHES].batch);
	for (size_t i = 0; i < MAX_WALKERS; i++)
		g_clear_pointer(&walkers->walkers[i], batch_walker_free);
	batch_free(walkers->open);
	g_ptr_array_unref(walkers->spare_batches);
	g_ptr_array_unref(walkers->helpers);
	g_mutex_clear(&walkers->lock);
	g_cond_clear(&walkers->has_work);
	g_cond_clear(&walkers->has_walked);
	g_free(walkers);
}

/* Walks the oldest waiting batch, if there is one and a walker is free. It takes the lock held. */
static bool walk_one(struct walkers *walkers)
{
	struct slot *slot = &walkers->slots[walkers->taken % MAX_BATCHES];
	size_t index = 0;

	while (index < walkers->walker_count && walkers->is_busy[index])
		index++;
	if (walkers->taken == walkers->submitted || index == walkers->walker_count)
		return false;
	walkers->taken++;
	walkers->is_busy[index] = true;
	g_mutex_unlock(&walkers->lock);
	if (!walkers->walkers[index])
		walkers->walkers[index] = batch_walker_new(walkers->method);
	batch_walk(slot->batch, walkers->walkers[index]);
	g_mutex_lock(&walkers->lock);
	walkers->is_busy[index] = false;
	slot->is_walked = true;
	return true;
}

static gpointer helper_thread(gpointer context)
{
	struct walkers *walkers = context;

	g_mutex_lock(&walkers->lock);
	while (!walkers->is_ending) {
		if (walk_one(walkers))
			g_cond_signal(&walkers->has_walked);
		else
			g_cond_wait(&walkers->has_work, &walkers->lock);
	}
	g_mutex_unlock(&walkers->lock);
	return NULL;
}

/* Finishes the batches that are ready, and works or waits until at most `most_left` remain. */
static void finish_batches(struct walkers *walkers, size_t most_left)
{
	g_mutex_lock(&walkers->lock);
	while (walkers->finished < walkers->submitted) {
		struct slot *oldest = &walkers->slots[walkers->finished % MAX_BATCHES];

		if (walkers->taken < walkers->submitted && most_left)
			g_cond_signal(&walkers->has_work);
		if (oldest->is_walked) {
			walkers->finished++;
			g_mutex_unlock(&walkers->lock);
			walkers->finish(walkers->context, oldest->batch);
			batch_empty(oldest->batch);
			g_ptr_array_add(walkers->spare_batches, oldest->batch);
			g_mutex_lock(&walkers->lock);
		} else if (walkers->submitted - walkers->finished <= most_left) {
			break;
		} else if (!walk_one(walkers)) {
			g_cond_wait(&walkers->has_walked, &walkers->lock);
		}
	}
	g_mutex_unlock(&walkers->lock);
}

static void enqueue_open_batch(struct walkers *walkers, uint64_t code_fresh_since)
{
	struct batch *batch = walkers->open;
	GPtrArray *spares = walkers->spare_batches;

	if (!batch->count)
		return;
	walkers->samples += batch->count;
	walkers->open =
		spares->len ? g_ptr_array_steal_index(spares, spares->len - 1) : batch_new();
	batch->view = (struct code_view){ .first = batch->events[0]->time,
					  .last = batch->events[batch->count - 1]->time,
					  .fresh_since = code_fresh_since };
	g_mutex_lock(&walkers->lock);
	walkers->slots[walkers->submitted++ % MAX_BATCHES] = (struct slot){ batch };
	batch->view.oldest_wanted =
		walkers->slots[walkers->finished % MAX_BATCHES].batch->view.first;
	walkers->walker_count = MIN(1 + walkers->samples / SAMPLES_PER_WALKER, walkers->cpu_count);
	g_mutex_unlock(&walkers->lock);
}

struct batch *walkers_open_batch(const struct walkers *walkers)
{
	return walkers->open;
}

void walkers_submit(struct walkers *walkers, uint64_t code_fresh_since)
{
	enqueue_open_batch(walkers, code_fresh_since);
	while (walkers->helpers->len < MIN(walkers->walker_count, walkers->cpu_count - 1))
		g_ptr_array_add(walkers->helpers, g_thread_new("walk", helper_thread, walkers));
	finish_batches(walkers,
		       walkers->helpers->len ? walkers->walker_count * BATCHES_PER_WALKER - 1 : 0);
}

void walkers_flush(struct walkers *walkers, uint64_t code_fresh_since)
{
	enqueue_open_batch(walkers, code_fresh_since);
	finish_batches(walkers, 0);
}

size_t walkers_held_bytes(const struct walkers *walkers)
{
	size_t bytes = walkers->open->bytes;

	for (uint64_t each = walkers->finished; each < walkers->submitted; each++)
		bytes += walkers->slots[each % MAX_BATCHES].batch->bytes;
	return bytes;
}
