#include "profiler/pipeline/interner.h"

#include "profiler/pipeline/language_locations.h"
#include "profiler/runtimes/interpreters.h"
#include "profiler/runtimes/vms.h"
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
	/* The frame's label or 0, and the id plus one of the location that the label adds, or 0. */
	uint32_t label;
	uint32_t label_location;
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
	/* Of the frame that is being located. */
	struct code_address at;
	/* A frame of this run was JIT code or unmapped, so the run must not be cached. */
	bool saw_uncacheable;
	GHashTable *binaries;
	struct language_locations language;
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
	language_locations_init(&interner->language, profile);
	return interner;
}

void interner_free(struct interner *interner)
{
	g_hash_table_unref(interner->binaries);
	language_locations_clear(&interner->language);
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
		return runtimes_locate(interner->runtimes, interner->profile, known->id,
				       &interner->at);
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

/* The id plus one of the location that a label adds to its native frame, or 0. */
static uint32_t locate_label(struct interner *interner, uint32_t number)
{
	struct vm *vm = interner->process->vm;
	struct label labels[MAX_INLINE_DEPTH];
	struct profile_line lines[MAX_INLINE_DEPTH];
	size_t count = vm_labels(vm, number, labels);
	const char *name_in_map;

	interner->at.kind = labels[0].code;
	if (number == LABEL_GAP)
		return language_remark(&interner->language, CHAIN_IN_HEAP) + 1;
	if (!labels[0].function)
		return 0;
	for (size_t i = 0; i < count; i++)
		lines[i] = (struct profile_line){ labels[i].function, labels[i].file ?: "",
						  labels[i].line };
	if (vm->machine->prefers_perf_map &&
	    (name_in_map = runtimes_code_name(interner->runtimes, &interner->at)))
		lines[count - 1].function = name_in_map;
	return language_location(&interner->language, vm->machine->language, lines, count) + 1;
}

/* `frames` ends with the frame's address, and begins with its label if `count` is 2. */
static uint32_t push_one(struct interner *interner, uint32_t callers,
			 const struct unspool_space *space, uint64_t version,
			 const uint64_t *frames, size_t count)
{
	uint64_t address = frames[count - 1];
	uint32_t label = count == 2 ? label_of_entry(frames[0]) : 0;
	struct cached_address *known =
		&interner->addresses[(address + version + pair_key(label, label)) *
					     HASH_MULTIPLIER >>
				     (64 - ADDRESS_BITS)];
	struct cached_address found = *known;
	bool is_uncacheable = false;

	if (!found.location || found.address != address || found.version != version ||
	    found.label != label) {
		interner->at.address = address;
		interner->at.kind = NULL;
		found = (struct cached_address){ version, address, .label = label };
		found.label_location = label ? locate_label(interner, label) : 0;
		found.location = locate(interner, space, address, &is_uncacheable) + 1;
		/* Another function at the same address would have another label. */
		is_uncacheable &= !label || label == LABEL_UNKNOWN;
		if (!is_uncacheable)
			*known = found;
	}
	interner->saw_uncacheable |= is_uncacheable;
	callers = profile_push_frame(interner->profile, callers, found.location - 1);
	return found.label_location
		       ? profile_push_frame(interner->profile, callers, found.label_location - 1)
		       : callers;
}

static bool is_label(const struct interner *interner, uint64_t entry)
{
	return label_of_entry(entry) && interner->process && interner->process->vm;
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
	for (size_t end = count, size; end > 0; end -= size) {
		size = 1 + (end > 1 && is_label(interner, frames[end - 2]));
		stack = push_one(interner, stack, space, version, frames + end - size, size);
	}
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
	size_t leaf;

	interner->process = process;
	interner->at = (struct code_address){ process ? process->pid : 0, .time = time };
	leaf = 1 + (count > 1 && is_label(interner, frames[0]));
	/*
	 * The sampled pc varies far more than its callers do, so it is left out of the cached run.
	 */
	if (count > leaf)
		callers = push_run(interner, callers, space, version, frames + leaf, count - leaf);
	return count ? push_one(interner, callers, space, version, frames, leaf) : callers;
}

uint32_t interner_push_merged(struct interner *interner, uint32_t callers,
			      const struct process *process, uint64_t time,
			      const struct unspool_stack *stack, const struct chain *chain)
{
	uint32_t left = stack->frame_count;

	for (guint i = chain->frames->len; i-- > 0;) {
		const struct language_frame *frame = chain_frame(chain, i);
		const char *name = chain->text->str + frame->text_start;
		struct profile_line line = { name, name + strlen(name) + 1, frame->line };

		if (frame->host < left)
			callers = interner_push(interner, callers, process, time,
						stack->frames + frame->host, left - frame->host);
		left = frame->host;
		callers = profile_push_frame(
			interner->profile, callers,
			language_location(&interner->language,
					  interpreter_build_of(process->interpreter.binary)
						  ->interpreter->program,
					  &line, 1));
	}
	return interner_push(interner, callers, process, time, stack->frames, left);
}
