#include "unwind/walk/code_blocks.h"

/* False if there is no room. */
static bool note_unverified(struct code_blocks *blocks, struct unspool_image *image)
{
	for (size_t i = 0; i < blocks->unverified_count; i++) {
		if (blocks->unverified[i] == image)
			return true;
	}
	if (blocks->unverified_count == MOST_UNVERIFIED)
		return false;
	blocks->unverified[blocks->unverified_count++] = unspool_image_ref(image);
	return true;
}

static const struct code_block *find_block(struct code_blocks *blocks, uint64_t version,
					   const struct mapping *mapping, uint64_t start)
{
	uint64_t key = start + version, address = start - mapping->bias;
	struct code_block *block = &blocks->blocks[key * HASH_MULTIPLIER >> (64 - CODE_BLOCK_BITS)];
	const struct object *object = &mapping->image->object;
	const struct segment *segment;

	if (block->key == key)
		return block;
	segment = object_segment(object, address);
	if (start < mapping->start || !segment || !(segment->flags & PF_X) || object->is_loaded ||
	    !note_unverified(blocks, mapping->image))
		return NULL;
	block->key = key;
	block->size = object_copy_unchecked(object, address, block->bytes, sizeof(block->bytes));
	return block;
}

size_t code_blocks_read(struct code_blocks *blocks, const struct unspool_space *space,
			const struct mapping *mapping, uint64_t address, void *buffer, size_t size)
{
	size_t offset = address % CODE_BLOCK_SIZE;
	const struct code_block *block =
		blocks && !blocks->is_wary && mapping->image && address < mapping->end
			? find_block(blocks, space->version, mapping, address - offset)
			: NULL;

	if (!block || offset + size > block->size)
		return space_read_code(space, mapping, address, buffer, size);
	memcpy(buffer, block->bytes + offset, size);
	return size;
}

bool code_blocks_verify(struct code_blocks *blocks)
{
	bool is_current = true;

	while (blocks->unverified_count) {
		struct unspool_image *image = blocks->unverified[--blocks->unverified_count];

		is_current &= mirror_is_current(&image->object.file);
		unspool_image_unref(image);
	}
	if (!is_current)
		memset(blocks->blocks, 0, sizeof(blocks->blocks));
	return is_current;
}
