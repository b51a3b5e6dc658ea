/*
 * libunspool, called as the profiler's pipeline calls it. Each variant opens its own images, so
 * that none gains from another's cached rules.
 */
#include <unistd.h>

#include "bench/unwinder.h"
#include "profiler/sources/perf/perf_record.h"

struct state {
	struct unspool_walker *walker;
	/* From a binary to its image. */
	GHashTable *images;
	GPtrArray *spaces;
};

static struct unspool_image *image_of(struct state *state, struct binary *binary)
{
	struct unspool_image *image = g_hash_table_lookup(state->images, binary);

	if (!image && binary->image &&
	    unspool_image_open_fd(dup(unspool_image_fd(binary->image)), NULL, &image) == UNSPOOL_OK)
		g_hash_table_insert(state->images, binary, image);
	return image;
}

static struct unspool_space *make_space(struct state *state, const struct world *world)
{
	struct unspool_space *space;

	if (unspool_space_create(unspool_arch_find(SAMPLED_ARCH), NULL, &space))
		g_error("out of memory");
	for (guint i = 0; i < world->mappings->len; i++) {
		const struct mapping_event *given = world_mapping(world, i);
		struct unspool_mapping mapping = { sizeof(mapping), given->start, given->end,
						   given->offset, image_of(state, given->binary) };

		unspool_space_map(space, &mapping);
	}
	return space;
}

static void *create(const struct corpus *corpus, struct unspool_walker_options options)
{
	struct state *state = g_new(struct state, 1);

	options.size = sizeof(options);
	if (unspool_walker_create(&options, &state->walker))
		g_error("out of memory");
	state->images =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)unspool_image_unref);
	state->spaces = g_ptr_array_new_with_free_func((GDestroyNotify)unspool_space_destroy);
	for (guint i = 0; i < corpus->worlds->len; i++)
		g_ptr_array_add(state->spaces, make_space(state, corpus->worlds->pdata[i]));
	return state;
}

static void *create_auto(const struct corpus *corpus)
{
	return create(corpus, (struct unspool_walker_options){ .method = UNSPOOL_METHOD_AUTO });
}

static void *create_uncached(const struct corpus *corpus)
{
	return create(corpus, (struct unspool_walker_options){ .no_profile_cache = true });
}

static void *create_prologue(const struct corpus *corpus)
{
	return create(corpus, (struct unspool_walker_options){ .method = UNSPOOL_METHOD_PROLOGUE });
}

static void destroy(void *context)
{
	struct state *state = context;

	unspool_walker_destroy(state->walker);
	g_ptr_array_unref(state->spaces);
	g_hash_table_unref(state->images);
	g_free(state);
}

static void prepare(void *context, struct batch *batch)
{
	const struct state *state = context;

	for (size_t i = 0; i < batch->count; i++)
		batch->snapshots[i].space = state->spaces->pdata[batch->worlds[i]->index];
}

static void walk(void *context, struct batch *batch)
{
	const struct state *state = context;

	if (unspool_walk(state->walker, batch->snapshots, batch->count, batch->stacks))
		g_error("out of memory");
}

const struct unwinder unwinder_unspool = { "unspool", create_auto, destroy, prepare, walk };
const struct unwinder unwinder_uncached = { "unspool-uncached", create_uncached, destroy, prepare,
					    walk };
const struct unwinder unwinder_prologue = { "unspool-prologue", create_prologue, destroy, prepare,
					    walk };
