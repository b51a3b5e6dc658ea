/* The memory that a walk can read. */
#include <string.h>

#include "unwind/walk/cursor.h"

/* Frames that need no stack of their own, such as an interrupted leaf's caller. */
#define SPARE_FRAMES 16
/* Allowed for when the stack can go on in the space's memory, whose size is not known. */
#define MOST_FRAMES_OUTSIDE_SNAPSHOT (1 << 22)

const struct unspool_range *snapshot_range(const struct unspool_snapshot *snapshot,
					   uint64_t address, size_t size)
{
	for (size_t i = 0; i < snapshot->range_count; i++) {
		const struct unspool_range *range = &snapshot->ranges[i];

		if (range->size >= size && address - range->address <= range->size - size)
			return range;
	}
	return NULL;
}

bool snapshot_read(const struct unspool_snapshot *snapshot, uint64_t address, void *buffer,
		   size_t size)
{
	const struct unspool_range *range = snapshot_range(snapshot, address, size);
	const struct mapping *mapping;

	if (range)
		return memcpy(buffer, (const uint8_t *)range->bytes + (address - range->address),
			      size);
	if (space_read_memory(snapshot->space, address, buffer, size) == size)
		return true;
	mapping = space_find(snapshot->space, address);
	return mapping && mapping->image &&
	       space_read_code(snapshot->space, mapping, address, buffer, size) == size;
}

bool unspool_snapshot_read(const struct unspool_snapshot *snapshot, uint64_t address, void *buffer,
			   size_t size)
{
	return snapshot_read(snapshot, address, buffer, size);
}

size_t snapshot_most_frames(const struct unspool_snapshot *snapshot)
{
	const struct unspool_space *space = snapshot->space;
	uint64_t count = space->options.read_memory || space->memory.count
				 ? MOST_FRAMES_OUTSIDE_SNAPSHOT
				 : SPARE_FRAMES;

	for (size_t i = 0; i < snapshot->range_count; i++)
		count += snapshot->ranges[i].size / space->arch->word_size;
	return MIN(count, INT32_MAX);
}
