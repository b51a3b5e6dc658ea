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

enum unspool_error unspool_space_fork(struct unspool_space *parent,
				      const struct unspool_space_options *options,
				      struct unspool_space **ret)
{
	struct unspool_space *child;
	enum unspool_error error = unspool_space_create(parent->arch, options, &child);

	if (error)
		return error;
	if (!mappings_copy(&child->mappings, &parent->mappings)) {
		unspool_space_destroy(child);
		return UNSPOOL_ERROR_NO_MEMORY;
	}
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
	if (space->extension)
		space->extension->destroy(space->extension);
	mappings_clear(&space->mappings);
	for (size_t i = 0; i < space->tables.count; i++)
		unspool_image_unref(space->tables.items[i].image);
	for (struct space_cache *cache = space->shared->caches, *next; cache; cache = next) {
		next = cache->next;
		cache->destroy(cache);
	}
	space_forget_found(space, NULL);
	pthread_mutex_destroy(&space->shared->lock);
	free(space->tables.items);
	free(space->memory.items);
	free(space);
}

const struct mapping *space_find(const struct unspool_space *space, uint64_t address)
{
	const struct mapping *next = mappings_next(&space->mappings, address);

	return next && next->start <= address ? next : space_find_on_demand(space, address);
}

/* Whether it overlaps a mapping with another image, bias or tag, whose cached rules go stale. */
static bool replaces_other_code(const struct unspool_space *space, const struct mapping *mapping)
{
	for (const struct mapping *old = mappings_next(&space->mappings, mapping->start);
	     old && old->start < mapping->end; old = mappings_next(&space->mappings, old->end)) {
		if (old->image != mapping->image || old->bias != mapping->bias ||
		    old->tag != mapping->tag)
			return true;
	}
	return false;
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
	if (replaces_other_code(space, &mapping) || space->shares_version || space->shared->found)
		space_renew_version(space);
	return mappings_cut(&space->mappings, mapping.start, mapping.end) &&
			       mappings_add(&space->mappings, mapping)
		       ? UNSPOOL_OK
		       : UNSPOOL_ERROR_NO_MEMORY;
}

enum unspool_error unspool_space_unmap(struct unspool_space *space, uint64_t start, uint64_t end)
{
	if (start >= end)
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	if (!mappings_cut(&space->mappings, start, end))
		return UNSPOOL_ERROR_NO_MEMORY;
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
	const struct mapping *next = mappings_next(&space->mappings, address);

	if (!next)
		return UNSPOOL_ERROR_NOT_FOUND;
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
