#include "profiler/pipeline/interner.h"

#include "profiler/runtimes/interpreters.h"
#include "report/model/pair_table.h"

#define RUN_BITS 13
#define ADDRESS_BITS 13
/* The cached runs keep their frames in one circular buffer of this many. */
#define ARENA_FRAMES ((size_t)1 << 17)
#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/*
 * An entry of a direct-mapped cache from a run of frames, and its callers, to a stack id. Interning
 * frame by frame would cost more than the unwinding did.
 */
struct cached_run {
	uint64_t version;
	/*
	 * Its frames' position in the arena before wrapping, which shows if they are overwritten.
	 */
	uint64_t position;
	uint32_t count;
	uint32_t callers;
	uint32_t stack;
};

/*
 * An entry of a direct-mapped cache from an address, and an unspool_space_version, to a location.
 */
struct cached_address {
	uint64_t version;
	uint64_t address;
	/* The location's id plus one, or 0. */
	uint32_t location;
};

/* A binary's id in the profile, and its locations there. */
struct known_binary {
	uint32_t id;
	/* From an ELF address to its location id. */
	struct pair_table *locations;
};

struct interner {
	struct profile *profile;
	struct namer *namer;
	struct runtimes *runtimes;
	/* The arguments of the interner_push call under way. */
	const struct process *process;
	uint64_t time;
	/* A frame of this run was JIT code or unmapped, so the run must not be cached. */
	bool saw_uncacheable;
	GHashTable *binaries;
	/* From a hash of a language frame to its location, and from an interpreter to its binary's
	 * id. */
	struct pair_table *language_locations;
	struct pair_table *language_binaries;
	/* Placeholders for kernel addresses, and for those outside every mapping. */
	struct binary *kernel;
	struct binary *unmapped;
	uint64_t arena_position;
	struct cached_run runs[1 << RUN_BITS];
	struct cached_address addresses[1 << ADDRESS_BITS];
	uint64_t arena[ARENA_FRAMES];
};

static void known_binary_free(gpointer pointer)
{
	struct known_binary *known = pointer;

	pair_table_free(known->locations);
	g_free(known);
}

struct interner *interner_new(struct profile *profile, struct binaries *binaries,
			      struct namer *namer, struct runtimes *runtimes)
{
	struct interner *interner = g_new0(struct interner, 1);

	interner->profile = profile;
	interner->namer = namer;
	interner->runtimes = runtimes;
	interner->kernel = binaries_placeholder(binaries, "[kernel]");
	interner->unmapped = binaries_placeholder(binaries, "");
	interner->binaries = g_hash_table_new_full(NULL, NULL, NULL, known_binary_free);
	interner->language_locations = pair_table_new();
	interner->language_binaries = pair_table_new();
	return interner;
}

void interner_free(struct interner *interner)
{
	g_hash_table_unref(interner->binaries);
	pair_table_free(interner->language_locations);
	pair_table_free(interner->language_binaries);
	g_free(interner);
}

void interner_forget(struct interner *interner, const struct binary *binary)
{
	g_hash_table_remove(interner->binaries, binary);
}

static uint32_t add_binary(struct profile *profile, const struct binary *binary)
{
	struct profile_binary added = { .path = binary->path,
					.build_id = binary->build_id,
					.runtime = binary->runtime };

	if (binary->image) {
		unspool_image_text(binary->image, &added.text_start, &added.text_end,
				   &added.text_offset);
		added.debug_link = unspool_image_debug_link(binary->image, &added.debug_link_crc);
	}
	return profile_add_binary(profile, &added);
}

static const struct known_binary *known_binary(struct interner *interner, struct binary *binary)
{
	struct known_binary *known = g_hash_table_lookup(interner->binaries, binary);

	if (!known) {
		known = g_new(struct known_binary, 1);
		known->id =
			binary == interner->unmapped ? 0 : add_binary(interner->profile, binary);
		known->locations = pair_table_new();
		g_hash_table_insert(interner->binaries, binary, known);
		binary->is_sampled = true;
	}
	return known;
}

static uint32_t location_in(struct interner *interner, struct binary *binary, uint64_t address)
{
	enum location_kind kind = binary == interner->kernel ? LOCATION_KERNEL : LOCATION_NATIVE;
	const struct known_binary *known = known_binary(interner, binary);
	uint32_t id;

	if (pair_table_find(known->locations, address, &id))
		return id;
	if (interner->process && binary->is_generated)
		return runtimes_locate(interner->runtimes, interner->profile,
				       interner->process->pid, known->id, address, interner->time);
	id = profile_add_location(interner->profile, kind, known->id, address);
	namer_request(interner->namer, id, kind == LOCATION_KERNEL ? NULL : binary, address);
	return pair_table_add(known->locations, address, id);
}

static uint32_t locate(struct interner *interner, const struct unspool_space *space,
		       uint64_t address, bool *is_uncacheable)
{
	struct unspool_location location = { .size = sizeof(location) };
	struct binary *binary;

	if (!space)
		return location_in(interner, interner->kernel, address);
	/*
	 * Neither an unmapped address nor JIT code can be cached: a new mapping can fill a gap, and
	 * a JIT can reuse an address, with no change of the space's version.
	 */
	binary = unspool_space_locate(space, address, &location) == UNSPOOL_OK ? location.tag
									       : interner->unmapped;
	*is_uncacheable = binary == interner->unmapped || binary->is_generated;
	/* Without the file there is no ELF address, so all its frames share one location. */
	return location_in(interner, binary,
			   location.image || binary->is_generated ? location.address : 0);
}

static uint32_t push_one(struct interner *interner, uint32_t callers,
			 const struct unspool_space *space, uint64_t version, uint64_t address)
{
	struct cached_address *known =
		&interner->addresses[(address + version) * HASH_MULTIPLIER >> (64 - ADDRESS_BITS)];
	uint32_t id = known->location - 1;
	bool is_uncacheable = false;

	if (!known->location || known->address != address || known->version != version) {
		id = locate(interner, space, address, &is_uncacheable);
		if (!is_uncacheable)
			*known = (struct cached_address){ version, address, id + 1 };
	}
	interner->saw_uncacheable |= is_uncacheable;
	return profile_push_frame(interner->profile, callers, id);
}

static uint32_t push_run(struct interner *interner, uint32_t callers,
			 const struct unspool_space *space, uint64_t version,
			 const uint64_t *frames, size_t count)
{
	uint64_t hash = version + callers;
	struct cached_run *known;
	uint32_t stack = callers;

	for (size_t i = 0; i < count; i++)
		hash = ((hash << 7 | hash >> 57) ^ frames[i]) + HASH_MULTIPLIER;
	known = &interner->runs[(hash ^ hash >> 31) * HASH_MULTIPLIER >> (64 - RUN_BITS)];
	if (known->count == count && known->version == version && known->callers == callers &&
	    interner->arena_position - known->position <= ARENA_FRAMES &&
	    memcmp(&interner->arena[known->position % ARENA_FRAMES], frames,
		   count * sizeof(*frames)) == 0)
		return known->stack;

	interner->saw_uncacheable = false;
	for (size_t i = count; i-- > 0;)
		stack = push_one(interner, stack, space, version, frames[i]);
	if (count > ARENA_FRAMES / 8 || interner->saw_uncacheable)
		return stack;
	if (interner->arena_position % ARENA_FRAMES + count > ARENA_FRAMES)
		interner->arena_position += ARENA_FRAMES - interner->arena_position % ARENA_FRAMES;
	*known = (struct cached_run){ version, interner->arena_position, (uint32_t)count, callers,
				      stack };
	memcpy(&interner->arena[known->position % ARENA_FRAMES], frames, count * sizeof(*frames));
	interner->arena_position += count;
	return stack;
}

uint32_t interner_push(struct interner *interner, uint32_t callers, const struct process *process,
		       uint64_t time, const uint64_t *frames, size_t count)
{
	const struct unspool_space *space = process ? process->space : NULL;
	uint64_t version = space ? unspool_space_version(space) : 0;

	interner->process = process;
	interner->time = time;
	/*
	 * The sampled pc varies far more than its callers do, so it is left out of the cached run.
	 */
	if (count > 1)
		callers = push_run(interner, callers, space, version, frames + 1, count - 1);
	return count ? push_one(interner, callers, space, version, frames[0]) : callers;
}

/* A language's functions are in no binary, so one such as "[python]" stands in. */
static uint32_t language_binary(struct interner *interner, const struct interpreter *interpreter)
{
	g_autofree char *path = g_strdup_printf("[%s]", interpreter->program);
	uint32_t id;

	if (pair_table_find(interner->language_binaries, interpreter->kind, &id))
		return id;
	id = profile_add_binary(
		interner->profile,
		&(struct profile_binary){ .path = path, .runtime = interpreter->program });
	return pair_table_add(interner->language_binaries, interpreter->kind, id);
}

static uint64_t hash_text(uint64_t hash, const char *text, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = 0;
		unsigned __int128 product;

		if (size - at >= sizeof(word))
			memcpy(&word, text + at, sizeof(word));
		else
			memcpy(&word, text + at, size - at);
		product = (unsigned __int128)(hash ^ word) * HASH_MULTIPLIER;
		hash = (uint64_t)product ^ (uint64_t)(product >> 64);
	}
	return hash;
}

/* It goes by the frame's text and never by an address, which another function can take over. */
static uint32_t language_location(struct interner *interner, const struct interpreter *interpreter,
				  const struct chain *chain, const struct language_frame *frame)
{
	const char *name = chain->text->str + frame->text_start;
	uint64_t key = hash_text(pair_key(interpreter->kind, frame->line) * HASH_MULTIPLIER, name,
				 frame->text_size);
	uint32_t id;

	if (pair_table_find(interner->language_locations, key, &id))
		return id;
	id = profile_add_location(interner->profile, LOCATION_LANGUAGE,
				  language_binary(interner, interpreter), 0);
	profile_name_location(interner->profile, id,
			      &(struct profile_line){ name, name + strlen(name) + 1, frame->line },
			      1);
	return pair_table_add(interner->language_locations, key, id);
}

uint32_t interner_push_merged(struct interner *interner, uint32_t callers,
			      const struct process *process, uint64_t time,
			      const struct unspool_stack *stack, const struct chain *chain)
{
	uint32_t left = stack->frame_count;

	for (guint i = chain->frames->len; i-- > 0;) {
		const struct language_frame *frame = chain_frame(chain, i);

		if (frame->host < left)
			callers = interner_push(interner, callers, process, time,
						stack->frames + frame->host, left - frame->host);
		left = frame->host;
		callers = profile_push_frame(
			interner->profile, callers,
			language_location(
				interner,
				interpreter_build_of(process->interpreter.binary)->interpreter,
				chain, frame));
	}
	return interner_push(interner, callers, process, time, stack->frames, left);
}
