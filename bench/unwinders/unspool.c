/*
 * libunspool, called as the profiler's pipeline calls it. Each variant opens its own images, so
 * that none gains from another's cached rules.
 */
#include <dlfcn.h>

#include "bench/unwinder.h"
#include "profiler/base/error.h"

#define FOR_EACH_FUNCTION(each)                                                                  \
	each(image_open_fd) each(image_unref) each(arch_find) each(space_create) each(space_map) \
		each(space_destroy) each(walker_create) each(walker_destroy) each(walk)
#define DECLARE_POINTER(name) __typeof__(unspool_##name) *(name);
#define OWN_POINTER(name) unspool_##name,
#define LOAD_POINTER(name) is_complete &= (baseline.name = dlsym(handle, "unspool_" #name)) != NULL;

struct library {
	FOR_EACH_FUNCTION(DECLARE_POINTER)
};

static const struct library own = { FOR_EACH_FUNCTION(OWN_POINTER) };
static struct library baseline;

struct state {
	const struct library *library;
	struct unspool_walker *walker;
	/* From a binary to its image. */
	GHashTable *images;
	GPtrArray *spaces;
};

static struct unspool_image *image_of(struct state *state, struct binary *binary)
{
	struct unspool_image *image = g_hash_table_lookup(state->images, binary);

	if (!image && binary->image &&
	    state->library->image_open_fd(binary_reopen(binary), NULL, &image) == UNSPOOL_OK)
		g_hash_table_insert(state->images, binary, image);
	return image;
}

static struct unspool_space *make_space(struct state *state, const struct world *world)
{
	struct unspool_space *space;

	if (state->library->space_create(state->library->arch_find(SAMPLED_ARCH), NULL, &space))
		g_error("out of memory");
	for (guint i = 0; i < world->mappings->len; i++) {
		const struct mapping_event *given = world_mapping(world, i);
		struct unspool_mapping mapping = { sizeof(mapping), given->start, given->end,
						   given->offset, image_of(state, given->binary) };

		state->library->space_map(space, &mapping);
	}
	return space;
}

static void *create(const struct corpus *corpus, const struct library *library,
		    struct unspool_walker_options options)
{
	struct state *state = g_new(struct state, 1);

	options.size = sizeof(options);
	state->library = library;
	if (library->walker_create(&options, &state->walker))
		g_error("out of memory");
	state->images =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)library->image_unref);
	state->spaces = g_ptr_array_new_with_free_func((GDestroyNotify)library->space_destroy);
	for (guint i = 0; i < corpus->worlds->len; i++)
		g_ptr_array_add(state->spaces, make_space(state, corpus->worlds->pdata[i]));
	return state;
}

static void *create_auto(const struct corpus *corpus)
{
	return create(corpus, &own,
		      (struct unspool_walker_options){ .method = UNSPOOL_METHOD_AUTO });
}

static void *create_uncached(const struct corpus *corpus)
{
	return create(corpus, &own, (struct unspool_walker_options){ .no_profile_cache = true });
}

static void *create_prologue(const struct corpus *corpus)
{
	return create(corpus, &own,
		      (struct unspool_walker_options){ .method = UNSPOOL_METHOD_PROLOGUE });
}

static void *create_baseline(const struct corpus *corpus)
{
	return create(corpus, &baseline,
		      (struct unspool_walker_options){ .method = UNSPOOL_METHOD_AUTO });
}

bool baseline_load(const char *path, GError **error)
{
	g_autofree char *absolute = g_canonicalize_filename(path, NULL);
	void *handle = dlopen(absolute, RTLD_NOW);
	bool is_complete = true;

	if (!handle)
		return fail(error, "cannot load the baseline: %s", dlerror());
	FOR_EACH_FUNCTION(LOAD_POINTER)
	return is_complete || fail(error, "%s is not a build of libunspool", path);
}

static void destroy(void *context)
{
	struct state *state = context;

	state->library->walker_destroy(state->walker);
	g_ptr_array_unref(state->spaces);
	g_hash_table_unref(state->images);
	g_free(state);
}

static void prepare(void *context, struct timed_batch *batch)
{
	const struct state *state = context;

	for (size_t i = 0; i < batch->count; i++)
		batch->snapshots[i].space = state->spaces->pdata[batch->worlds[i]->index];
}

static void walk(void *context, struct timed_batch *batch)
{
	const struct state *state = context;

	if (state->library->walk(state->walker, batch->snapshots, batch->count, batch->stacks))
		g_error("out of memory");
}

static void walk_singly(void *context, struct timed_batch *batch)
{
	const struct state *state = context;

	for (size_t i = 0; i < batch->count; i++) {
		if (state->library->walk(state->walker, &batch->snapshots[i], 1, &batch->stacks[i]))
			g_error("out of memory");
	}
}

const struct unwinder unwinder_unspool = { "unspool", create_auto, destroy,
					   prepare,   walk,	   walk_singly };
const struct unwinder unwinder_baseline = { "baseline", create_baseline, destroy, prepare,
					    walk,	walk_singly };
const struct unwinder unwinder_prologue = {
	"unspool-prologue", create_prologue, destroy, prepare, walk, walk_singly
};
const struct unwinder unwinder_uncached = { "unspool-uncached", create_uncached, destroy, prepare,
					    walk };
