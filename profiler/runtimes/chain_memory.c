#include "profiler/runtimes/chain_memory.h"

#include "report/model/pair_table.h"

/* A stopped target is read in aligned blocks, as one object's parts mostly lie together. */
#define BLOCK_SIZE 1024
#define BLOCK_COUNT 64

struct block {
	/* The recording that it was read for. */
	uint64_t recording;
	uint64_t address;
	uint8_t bytes[BLOCK_SIZE];
};

struct chain_memory {
	const uint8_t *copy;
	size_t size;
	/* NULL unless it records. */
	GByteArray *recorded;
	/* From an object's address to its offset in the copy. */
	struct pair_table *offsets;
	struct memory_reader now;
	struct memory_reader constant;
	bool has_read_late;
	uint64_t recording;
	struct block blocks[BLOCK_COUNT];
};

struct chain_memory *chain_memory_new(void)
{
	struct chain_memory *memory = g_new0(struct chain_memory, 1);

	memory->offsets = pair_table_new();
	return memory;
}

void chain_memory_free(struct chain_memory *memory)
{
	pair_table_free(memory->offsets);
	g_free(memory);
}

static size_t size_at(const struct chain_memory *memory, size_t offset)
{
	return word_at(memory->copy, offset) >> OBJECT_SIZE_SHIFT;
}

/* An object that was copied at several sizes has an entry for each, under consecutive keys. */
static uint64_t next_key(uint64_t key)
{
	return key + (UINT64_C(1) << OBJECT_SIZE_SHIFT);
}

/* Returns the offset of a copy that is large enough, or else SIZE_MAX and a key that is free. */
static size_t find(const struct chain_memory *memory, uint64_t address, size_t size,
		   uint64_t *key_ret)
{
	uint32_t offset;

	for (*key_ret = address; pair_table_find(memory->offsets, *key_ret, &offset);
	     *key_ret = next_key(*key_ret)) {
		if (size_at(memory, offset) >= size)
			return offset;
	}
	return SIZE_MAX;
}

void chain_memory_replay(struct chain_memory *memory, const uint8_t *copy, size_t size,
			 struct memory_reader now, struct memory_reader constant)
{
	memory->copy = copy;
	memory->size = size;
	memory->recorded = NULL;
	memory->now = now;
	memory->constant = constant;
	memory->has_read_late = false;
	pair_table_empty(memory->offsets);
	for (size_t at = 0; at + 8 <= size && at + 8 + size_at(memory, at) <= size;
	     at += PADDED_OBJECT_SIZE(size_at(memory, at))) {
		uint64_t key;

		if (find(memory, word_at(copy, at) & OBJECT_ADDRESS_MASK, size_at(memory, at),
			 &key) == SIZE_MAX)
			pair_table_add(memory->offsets, key, (uint32_t)at);
	}
}

void chain_memory_record(struct chain_memory *memory, struct memory_reader target, GByteArray *copy)
{
	chain_memory_replay(memory, NULL, 0, target, (struct memory_reader){ 0 });
	memory->recorded = g_byte_array_set_size(copy, 0);
	memory->recording++;
}

static bool read_with(struct memory_reader reader, uint64_t address, void *buffer, size_t size)
{
	return reader.read && reader.read(reader.context, address, buffer, size) == size;
}

static bool read_blocks(struct chain_memory *memory, uint64_t address, uint8_t *buffer, size_t size)
{
	for (size_t done = 0, count; done < size; done += count) {
		uint64_t offset = (address + done) % BLOCK_SIZE, start = address + done - offset;
		struct block *block = &memory->blocks[start / BLOCK_SIZE % BLOCK_COUNT];

		if (block->recording != memory->recording || block->address != start) {
			block->recording = 0;
			if (!read_with(memory->now, start, block->bytes, BLOCK_SIZE))
				return false;
			block->recording = memory->recording;
			block->address = start;
		}
		count = MIN(size - done, BLOCK_SIZE - offset);
		memcpy(buffer + done, block->bytes + offset, count);
	}
	return true;
}

bool memory_read_now(struct chain_memory *memory, uint64_t address, void *buffer, size_t size)
{
	if (!address || address > OBJECT_ADDRESS_MASK)
		return false;
	return memory->recorded ? read_blocks(memory, address, buffer, size)
				: read_with(memory->now, address, buffer, size);
}

uint64_t memory_word_now(struct chain_memory *memory, uint64_t address)
{
	uint64_t word;

	return memory_read_now(memory, address, &word, sizeof(word)) ? word : 0;
}

bool memory_is_full(const struct chain_memory *memory)
{
	return memory->size >= MAX_CHAIN_BYTES;
}

static void record(struct chain_memory *memory, uint64_t key, const void *bytes, size_t size)
{
	uint64_t head = (key & OBJECT_ADDRESS_MASK) | (uint64_t)size << OBJECT_SIZE_SHIFT;
	size_t at = memory->size;
	uint8_t *copy;

	memory->size += PADDED_OBJECT_SIZE(size);
	memory->copy = copy = g_byte_array_set_size(memory->recorded, (guint)memory->size)->data;
	memcpy(mempcpy(copy + at, &head, sizeof(head)), bytes, size);
	pair_table_add(memory->offsets, key, (uint32_t)at);
}

bool memory_fetch(struct chain_memory *memory, uint64_t address, void *buffer, size_t size)
{
	uint64_t key;
	size_t offset;

	if (!size || address > OBJECT_ADDRESS_MASK)
		return !size;
	offset = find(memory, address, size, &key);
	if (offset != SIZE_MAX) {
		memcpy(buffer, memory->copy + offset + 8, size);
		return true;
	}
	if (!memory->recorded || memory_is_full(memory) ||
	    !memory_read_now(memory, address, buffer, size))
		return false;
	record(memory, key, buffer, size);
	return true;
}

uint64_t memory_word(struct chain_memory *memory, uint64_t address)
{
	uint64_t word;

	return memory_fetch(memory, address, &word, sizeof(word)) ? word : 0;
}

bool memory_fetch_lasting(struct chain_memory *memory, uint64_t address, void *buffer, size_t size)
{
	if (memory_fetch(memory, address, buffer, size) ||
	    read_with(memory->constant, address, buffer, size))
		return true;
	if (memory->recorded || !memory_read_now(memory, address, buffer, size))
		return false;
	return memory->has_read_late = true;
}

bool memory_confirm(struct chain_memory *memory, uint64_t address, const void *then, size_t size)
{
	uint8_t now[MAX_OBJECT_SIZE];

	if (!memory->has_read_late)
		return true;
	memory->has_read_late = false;
	return memory_read_now(memory, address, now, size) && memcmp(now, then, size) == 0;
}
