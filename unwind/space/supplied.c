/*
 * What the library's user supplies besides mappings: memory, unwind tables for JIT code, and
 * mappings on demand.
 */
#include <inttypes.h>
#include <string.h>

#include "unwind/space/space.h"

enum unspool_error unspool_space_add_memory(struct unspool_space *space,
					    const struct unspool_range *range)
{
	return vector_push(&space->memory, *range) ? UNSPOOL_OK : UNSPOOL_ERROR_NO_MEMORY;
}

enum unspool_error unspool_space_remove_memory(struct unspool_space *space, uint64_t address)
{
	for (size_t i = 0; i < space->memory.count; i++) {
		if (space->memory.items[i].address == address) {
			space->memory.items[i] = space->memory.items[--space->memory.count];
			return UNSPOOL_OK;
		}
	}
	return UNSPOOL_ERROR_NOT_FOUND;
}

size_t space_read_memory(const struct unspool_space *space, uint64_t address, void *buffer,
			 size_t size)
{
	size_t copied;

	for (size_t i = 0; i < space->memory.count; i++) {
		const struct unspool_range *range = &space->memory.items[i];
		uint64_t offset = address - range->address;

		if (offset < range->size) {
			size = MIN(size, range->size - offset);
			memcpy(buffer, (const char *)range->bytes + offset, size);
			return size;
		}
	}
	copied = space->options.read_memory
			 ? space->options.read_memory(space->options.context, address, buffer, size)
			 : 0;
	return MIN(copied, size);
}

enum unspool_error unspool_space_add_table(struct unspool_space *space, uint64_t start,
					   uint64_t end, const struct unspool_range *table)
{
	size_t at = vector_count_up_to(&space->tables, end - 1);
	struct mapping added = { start, end };

	if (start >= end || !table->size || (at && space->tables.items[at - 1].end > start))
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	if (!vector_reserve(&space->tables, space->tables.count + 1) ||
	    !(added.image = image_without_file(space->arch, start, end, table)))
		return UNSPOOL_ERROR_NO_MEMORY;
	added.image->object.sections.eh_frame = table->address;
	added.image->object.sections.eh_frame_size = table->size;
	if (!cfi_count_up_to(&added.image->sources.eh_frame, UINT64_MAX)) {
		unspool_image_unref(added.image);
		return UNSPOOL_ERROR_MALFORMED;
	}
	memmove(&space->tables.items[at + 1], &space->tables.items[at],
		(space->tables.count++ - at) * sizeof(added));
	space->tables.items[at] = added;
	space_renew_version(space);
	return UNSPOOL_OK;
}

enum unspool_error unspool_space_remove_table(struct unspool_space *space, uint64_t start)
{
	size_t after = vector_count_up_to(&space->tables, start);
	struct mapping *table = after ? &space->tables.items[after - 1] : NULL;

	if (!table || table->start != start)
		return UNSPOOL_ERROR_NOT_FOUND;
	unspool_image_unref(table->image);
	memmove(table, table + 1, (space->tables.count-- - after) * sizeof(*table));
	space_renew_version(space);
	return UNSPOOL_OK;
}

struct unspool_image *space_find_table(const struct unspool_space *space, uint64_t address)
{
	size_t after = vector_count_up_to(&space->tables, address);

	return after && address < space->tables.items[after - 1].end
		       ? space->tables.items[after - 1].image
		       : NULL;
}

static const struct mapping *find_among_found(const struct unspool_space *space, uint64_t address)
{
	for (const struct found_mapping *found = space->shared->found; found; found = found->next) {
		if (address >= found->mapping.start && address < found->mapping.end)
			return &found->mapping;
	}
	return NULL;
}

static const struct mapping *ask_accessor(const struct unspool_space *space, uint64_t address)
{
	struct unspool_mapping given = { .size = sizeof(given) };
	uint64_t since = space_now();
	struct found_mapping *found;

	if (!space->options.find_mapping(space->options.context, address, &given))
		return NULL;
	found = calloc(1, sizeof(*found));
	if (!found || address < given.start || address >= given.end ||
	    mapping_from_public(space, &given, &found->mapping)) {
		unspool_image_unref(given.image);
		free(found);
		return NULL;
	}
	if (!found->mapping.image)
		unspool_image_unref(given.image);
	found->next = space->shared->found;
	space->shared->found = found;
	space_log(space, UNSPOOL_LOG_INFO, since, "found the mapping at %#" PRIx64, given.start);
	return &found->mapping;
}

const struct mapping *space_find_on_demand(const struct unspool_space *space, uint64_t address)
{
	/* A stand-in mapping, with no image, for code that has an added table but is not mapped. */
	static const struct mapping generated = { .end = UINT64_MAX };
	const struct mapping *mapping = find_among_found(space, address);

	if (!mapping && space_find_table(space, address))
		return &generated;
	if (mapping || !space->options.find_mapping)
		return mapping;
	pthread_mutex_lock(&space->shared->lock);
	mapping = find_among_found(space, address) ?: ask_accessor(space, address);
	pthread_mutex_unlock(&space->shared->lock);
	return mapping;
}

void space_forget_found(struct unspool_space *space, const struct unspool_image *image)
{
	struct found_mapping *kept = NULL;

	for (struct found_mapping *found = space->shared->found, *next; found; found = next) {
		next = found->next;
		if (image && found->mapping.image != image) {
			found->next = kept;
			kept = found;
		} else {
			unspool_image_unref(found->mapping.image);
			free(found);
		}
	}
	space->shared->found = kept;
}
