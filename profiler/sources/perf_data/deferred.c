#include "profiler/sources/perf_data/deferred.h"

#include "report/model/pair_table.h"

#define MAX_WAITING 65536
#define MAX_THREADS 4096

static void prepare(struct deferred_chains *deferred)
{
	if (deferred->waiting)
		return;
	deferred->waiting =
		g_hash_table_new_full(pair_hash, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	deferred->last_chains = g_hash_table_new_full(NULL, NULL, NULL, event_free);
}

/* Takes `kernel_part`, a sample that has only kernel frames. */
static void join(struct event *kernel_part, const struct event *chain,
		 const struct event_sink *sink)
{
	size_t kernel_size = kernel_part->sample.kernel_count * sizeof(uint64_t);
	size_t user_size = chain->sample.user_count * sizeof(uint64_t);
	struct event *sample = event_new_like(kernel_part, kernel_size + user_size);

	memcpy(mempcpy(sample->data, kernel_part->data, kernel_size),
	       chain->data + chain->sample.kernel_count, user_size);
	event_free(kernel_part);
	sample->sample.user_count = chain->sample.user_count;
	sample->sample.user_state = chain->sample.user_state;
	sink->add(sink->context, sample);
}

void deferred_add_sample(struct deferred_chains *deferred, struct event *sample, uint64_t cookie,
			 const struct event_sink *sink)
{
	const struct event *chain;
	GPtrArray *samples;

	if (deferred->waiting_count == MAX_WAITING)
		deferred_flush(deferred, sink);
	prepare(deferred);
	chain = g_hash_table_lookup(deferred->last_chains, GUINT_TO_POINTER(sample->tid));
	if (chain && chain->sample.stream == cookie) {
		join(sample, chain, sink);
		return;
	}
	samples = g_hash_table_lookup(deferred->waiting, GSIZE_TO_POINTER(cookie));
	if (!samples)
		g_hash_table_insert(deferred->waiting, GSIZE_TO_POINTER(cookie),
				    samples = g_ptr_array_new());
	g_ptr_array_add(samples, sample);
	deferred->waiting_count++;
}

void deferred_add_chain(struct deferred_chains *deferred, struct event *chain, uint64_t cookie,
			const struct event_sink *sink)
{
	const GPtrArray *samples;

	prepare(deferred);
	samples = g_hash_table_lookup(deferred->waiting, GSIZE_TO_POINTER(cookie));
	for (guint i = 0; samples && i < samples->len; i++, deferred->waiting_count--)
		join(samples->pdata[i], chain, sink);
	g_hash_table_remove(deferred->waiting, GSIZE_TO_POINTER(cookie));
	if (g_hash_table_size(deferred->last_chains) == MAX_THREADS)
		g_hash_table_remove_all(deferred->last_chains);
	chain->sample.stream = cookie;
	g_hash_table_insert(deferred->last_chains, GUINT_TO_POINTER(chain->tid), chain);
}

void deferred_flush(struct deferred_chains *deferred, const struct event_sink *sink)
{
	GHashTableIter at;
	gpointer samples;

	if (!deferred->waiting)
		return;
	for (g_hash_table_iter_init(&at, deferred->waiting);
	     g_hash_table_iter_next(&at, NULL, &samples);) {
		for (guint i = 0; i < ((GPtrArray *)samples)->len; i++)
			sink->add(sink->context, ((GPtrArray *)samples)->pdata[i]);
	}
	g_hash_table_unref(deferred->waiting);
	g_hash_table_unref(deferred->last_chains);
	*deferred = (struct deferred_chains){ 0 };
}
