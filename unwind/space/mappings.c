#include "unwind/space/mappings.h"

#include <string.h>

/* The block in which a mapping that starts at the address belongs. The set is not empty. */
static struct mapping_block *block_for(const struct mapping_set *set, uint64_t address)
{
	return &set->blocks.items[MAX(vector_count_up_to(&set->blocks, address), 1) - 1];
}

const struct mapping *mappings_next(const struct mapping_set *set, uint64_t address)
{
	const struct mapping_block *block;
	size_t at;

	if (!set->blocks.count)
		return NULL;
	block = block_for(set, address);
	at = vector_count_up_to(&block->mappings, address);
	at -= at && address < block->mappings.items[at - 1].end;
	if (at < block->mappings.count)
		return &block->mappings.items[at];
	return ++block < set->blocks.items + set->blocks.count ? block->mappings.items : NULL;
}

/* Moves the upper half of a full block to a new one after it. */
static bool split(struct mapping_set *set, size_t index)
{
	struct mapping_block upper = { 0 }, *lower;

	if (!vector_reserve(&set->blocks, set->blocks.count + 1) ||
	    !vector_reserve(&upper.mappings, BLOCK_CAPACITY))
		return false;
	lower = &set->blocks.items[index];
	upper.mappings.count = lower->mappings.count /= 2;
	memcpy(upper.mappings.items, lower->mappings.items + lower->mappings.count,
	       upper.mappings.count * sizeof(struct mapping));
	upper.start = upper.mappings.items[0].start;
	memmove(lower + 2, lower + 1, (set->blocks.count++ - index - 1) * sizeof(*lower));
	lower[1] = upper;
	return true;
}

static bool add_first_block(struct mapping_set *set)
{
	struct mapping_block block = { 0 };

	if (vector_reserve(&block.mappings, 1) && vector_push(&set->blocks, block))
		return true;
	free(block.mappings.items);
	return false;
}

bool mappings_add(struct mapping_set *set, struct mapping mapping)
{
	struct mapping_block *block;
	struct mapping *slot;

	if (!set->blocks.count && !add_first_block(set))
		return false;
	block = block_for(set, mapping.start);
	if (block->mappings.count == BLOCK_CAPACITY &&
	    !split(set, (size_t)(block - set->blocks.items)))
		return false;
	block = block_for(set, mapping.start);
	if (!vector_reserve(&block->mappings, block->mappings.count + 1))
		return false;
	slot = block->mappings.items + vector_count_up_to(&block->mappings, mapping.start);
	memmove(slot + 1, slot,
		(size_t)(block->mappings.items + block->mappings.count++ - slot) * sizeof(*slot));
	*slot = mapping;
	block->start = block->mappings.items[0].start;
	if (mapping.image)
		unspool_image_ref(mapping.image);
	return true;
}

static void remove_mapping(struct mapping_set *set, struct mapping_block *block,
			   struct mapping *mapping)
{
	unspool_image_unref(mapping->image);
	memmove(mapping, mapping + 1,
		(size_t)(block->mappings.items + --block->mappings.count - mapping) *
			sizeof(*mapping));
	if (block->mappings.count) {
		block->start = block->mappings.items[0].start;
		return;
	}
	free(block->mappings.items);
	memmove(block, block + 1,
		(size_t)(set->blocks.items + --set->blocks.count - block) * sizeof(*block));
}

bool mappings_cut(struct mapping_set *set, uint64_t start, uint64_t end)
{
	for (struct mapping *old;
	     (old = (struct mapping *)mappings_next(set, start)) && old->start < end;) {
		struct mapping_block *block = block_for(set, old->start);
		struct mapping rest = *old;

		rest.start = end;
		if (old->start < start) {
			if (rest.end > end && !mappings_add(set, rest))
				return false;
			((struct mapping *)mappings_next(set, start - 1))->end = start;
		} else if (old->end > end) {
			old->start = end;
			block->start = block->mappings.items[0].start;
		} else {
			remove_mapping(set, block, old);
		}
	}
	return true;
}

bool mappings_copy(struct mapping_set *into, const struct mapping_set *from)
{
	for_each_mapping(each, from) {
		if (!mappings_add(into, *each))
			return false;
	}
	return true;
}

void mappings_clear(struct mapping_set *set)
{
	for_each_mapping(each, set)
		unspool_image_unref(each->image);
	for (size_t i = 0; i < set->blocks.count; i++)
		free(set->blocks.items[i].mappings.items);
	free(set->blocks.items);
}
