#include "unwind/space/space.h"

#include <sys/random.h>
#include <time.h>

#include "unwind/base/sized.h"
#include "unwind/image/image.h"

void space_renew_version(struct unspool_space *space)
{
	space->random_state += HASH_MULTIPLIER;
	space->version = hash_bytes(&space->random_state, sizeof(space->random_state));
	space->shares_version = false;
}

enum unspool_error unspool_space_create(const struct unspool_arch *arch,
					const struct unspool_space_options *options,
					struct unspool_space **ret)
{
	struct unspool_space *space;
	struct {
		struct timespec now;
		uintptr_t address;
		uint64_t random;
	} seed = { 0 };

	if (!arch)
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	space = calloc(1, sizeof(*space) + sizeof(*space->shared));
	if (!space)
		return UNSPOOL_ERROR_NO_MEMORY;
	space->arch = arch;
	space->shared = (void *)(space + 1);
	pthread_mutex_init(&space->shared->lock, NULL);
	sized_read(&space->options, sizeof(space->options), options);
	/* The time and the address keep versions apart even where getrandom is refused. */
	clock_gettime(CLOCK_MONOTONIC, &seed.now);
	seed.address = (uintptr_t)space;
	(void)!getrandom(&seed.random, sizeof(seed.random), GRND_NONBLOCK);
	space->random_state = hash_bytes(&seed, sizeof(seed));
	space_renew_version(space);
	*ret = space;
	return UNSPOOL_OK;
}

static void append(struct unspool_space *space, struct mapping mapping)
{
	if (mapping.image)
		unspool_image_ref(mapping.image);
	space->mappings.items[space->mappings.count++] = mapping;
}

enum unspool_error unspool_space_fork(struct unspool_space *parent,
				      const struct unspool_space_options *options,
				      struct unspool_space **ret)
{
	struct unspool_space *child;
	enum unspool_error error = unspool_space_create(parent->arch, options, &child);

	if (error)
		return error;
	if (!vector_reserve(&child->mappings, parent->mappings.count + 1)) {
		unspool_space_destroy(child);
		return UNSPOOL_ERROR_NO_MEMORY;
	}
	for (size_t i = 0; i < parent->mappings.count; i++)
		append(child, parent->mappings.items[i]);
	/*
	 * Sharing the version shares the cached rules. That is wrong if any could depend on added
	 * tables or accessors, which the child does not inherit.
	 */
	if (!parent->tables.count && !parent->options.find_mapping &&
	    !parent->options.is_special_frame && !child->options.is_special_frame) {
		child->version = parent->version;
		child->shares_version = parent->shares_version = true;
	}
	*ret = child;
	return UNSPOOL_OK;
}

void unspool_space_destroy(struct unspool_space *space)
{
	if (!space)
		return;
	for (size_t i = 0; i < space->mappings.count; i++)
		unspool_image_unref(space->mappings.items[i].image);
	for (size_t i = 0; i < space->tables.count; i++)
		unspool_image_unref(space->tables.items[i].image);
	for (struct space_cache *cache = space->shared->caches, *next; cache; cache = next) {
		next = cache->next;
		cache->destroy(cache);
	}
	space_forget_found(space, NULL);
	pthread_mutex_destroy(&space->shared->lock);
	free(space->mappings.items);
	free(space->tables.items);
	free(space->memory.items);
	free(space);
}

const struct mapping *space_find(const struct unspool_space *space, uint64_t address)
{
	size_t after = vector_count_up_to(&space->mappings, address);

	if (after && address < space->mappings.items[after - 1].end)
		return &space->mappings.items[after - 1];
	return space_find_on_demand(space, address);
}

static void insert(struct unspool_space *space, struct mapping mapping)
{
	size_t at = vector_count_up_to(&space->mappings, mapping.start);
	struct mapping *items = space->mappings.items;

	append(space, mapping);
	memmove(&items[at + 1], &items[at], (space->mappings.count - 1 - at) * sizeof(*items));
	items[at] = mapping;
}

/*
 * Removes the addresses of `replacement` from the mappings. That may split one in two, so the
 * vector needs room for one more. Returns whether anything removed had another image, bias or tag,
 * which makes cached rules stale.
 */
static bool remove_overlap(struct unspool_space *space, const struct mapping *replacement)
{
	uint64_t start = replacement->start, end = replacement->end;
	bool differs = false;

	for (size_t at = vector_count_up_to(&space->mappings, end - 1);
	     at > 0 && space->mappings.items[at - 1].end > start; at--) {
		struct mapping *old = &space->mappings.items[at - 1], rest = *old;

		differs |= old->image != replacement->image || old->bias != replacement->bias ||
			   old->tag != replacement->tag;
		rest.start = end;
		if (rest.end > end)
			insert(space, rest);
		if (old->start < start) {
			old->end = start;
		} else {
			unspool_image_unref(old->image);
			memmove(old, old + 1, (space->mappings.count-- - at) * sizeof(*old));
		}
	}
	return differs;
}

enum unspool_error mapping_from_public(const struct unspool_space *space,
				       const struct unspool_mapping *theirs, struct mapping *ret)
{
	struct unspool_mapping given;
	uint64_t offset_bias;

	sized_read(&given, sizeof(given), theirs);
	if (given.start >= given.end)
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	if (given.image && given.image->object.arch != space->arch)
		return UNSPOOL_ERROR_ARCHITECTURE;
	*ret = (struct mapping){ .start = given.start,
				 .end = given.end,
				 .to_offset = given.offset - given.start,
				 .tag = given.tag };
	if (given.image && object_offset_bias(&given.image->object, given.offset,
					      given.end - given.start, &offset_bias)) {
		ret->image = given.image;
		ret->bias = given.start - given.offset - offset_bias;
	}
	return UNSPOOL_OK;
}

enum unspool_error unspool_space_map(struct unspool_space *space,
				     const struct unspool_mapping *theirs)
{
	struct mapping mapping;
	enum unspool_error error = mapping_from_public(space, theirs, &mapping);

	if (error)
		return error;
	if (!vector_reserve(&space->mappings, space->mappings.count + 2))
		return UNSPOOL_ERROR_NO_MEMORY;
	if (remove_overlap(space, &mapping) || space->shares_version || space->shared->found)
		space_renew_version(space);
	insert(space, mapping);
	return UNSPOOL_OK;
}

enum unspool_error unspool_space_unmap(struct unspool_space *space, uint64_t start, uint64_t end)
{
	if (start >= end)
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	if (!vector_reserve(&space->mappings, space->mappings.count + 1))
		return UNSPOOL_ERROR_NO_MEMORY;
	remove_overlap(space, &(struct mapping){ .start = start, .end = end });
	space_renew_version(space);
	return UNSPOOL_OK;
}

enum unspool_error unspool_space_locate(const struct unspool_space *space, uint64_t address,
					struct unspool_location *ret)
{
	const struct mapping *mapping = space_find(space, address);
	struct unspool_location location = { .size = sizeof(location) };

	if (!mapping)
		return UNSPOOL_ERROR_NOT_FOUND;
	location.image = mapping->image;
	location.address = address - mapping->bias;
	location.tag = mapping->tag;
	sized_write(ret, &location, sizeof(location));
	return UNSPOOL_OK;
}

enum unspool_error unspool_space_next_mapping(const struct unspool_space *space, uint64_t address,
					      struct unspool_mapping *ret)
{
	size_t at = vector_count_up_to(&space->mappings, address);
	const struct mapping *next;

	at -= at && address < space->mappings.items[at - 1].end;
	if (at == space->mappings.count)
		return UNSPOOL_ERROR_NOT_FOUND;
	next = &space->mappings.items[at];
	sized_write(ret,
		    &(struct unspool_mapping){ sizeof(*ret), next->start, next->end,
					       next->start + next->to_offset, next->image,
					       next->tag },
		    sizeof(*ret));
	return UNSPOOL_OK;
}

uint64_t unspool_space_version(const struct unspool_space *space)
{
	return space->version;
}

size_t space_read_code(const struct unspool_space *space, const struct mapping *mapping,
		       uint64_t address, void *buffer, size_t size)
{
	size_t copied;

	if (mapping->image)
		return image_read_constant(mapping->image, address - mapping->bias, buffer, size);
	if (!space->options.read_code)
		return space_read_memory(space, address, buffer, size);
	copied = space->options.read_code(space->options.context, address, buffer, size);
	return MIN(copied, size);
}

const struct unspool_arch *unspool_space_arch(const struct unspool_space *space)
{
	return space->arch;
}
