/* The memory that a chain is read from: a sample's copy, or a stopped thread while that is copied.
 */
#pragma once

#include <glib.h>
#include <string.h>

#include "profiler/events/chain_copy.h"
#include "unwind/unspool.h"

struct memory_reader {
	unspool_read_function *read;
	void *context;
};

struct chain_memory;

struct chain_memory *chain_memory_new(void);
void chain_memory_free(struct chain_memory *memory);

/* Fetches read a stopped target, and append what they read to `copy`. */
void chain_memory_record(struct chain_memory *memory, struct memory_reader target,
			 GByteArray *copy);
/*
 * Fetches read the copy. `now` reads the target as it is by now, and `constant` reads only the
 * interpreter's own binary.
 */
void chain_memory_replay(struct chain_memory *memory, const uint8_t *copy, size_t size,
			 struct memory_reader now, struct memory_reader constant);

/* An object as it was at the sample. `size` is at most MAX_OBJECT_SIZE. */
bool memory_fetch(struct chain_memory *memory, uint64_t address, void *buffer, size_t size);
/* The same for one word. 0 on failure. */
uint64_t memory_word(struct chain_memory *memory, uint64_t address);
/*
 * For a name or a line table, which does not change while its function exists. BPF cannot copy a
 * page that is not resident, so this may read the target now. Call memory_confirm afterwards.
 */
bool memory_fetch_lasting(struct chain_memory *memory, uint64_t address, void *buffer, size_t size);
/*
 * Whether the lasting objects fetched since the last call can be believed. If any was read late,
 * the bytes that refer to them, from `address` on, must still be as in `then`.
 */
bool memory_confirm(struct chain_memory *memory, uint64_t address, const void *then, size_t size);
/* Reads the target now, and copies nothing. */
bool memory_read_now(struct chain_memory *memory, uint64_t address, void *buffer, size_t size);
uint64_t memory_word_now(struct chain_memory *memory, uint64_t address);
/* Whether the copy reached MAX_CHAIN_BYTES, and so lacks the rest. */
bool memory_is_full(const struct chain_memory *memory);

static inline uint64_t word_at(const uint8_t *object, size_t offset)
{
	uint64_t word;

	memcpy(&word, object + offset, sizeof(word));
	return word;
}

static inline uint32_t int_at(const uint8_t *object, size_t offset)
{
	uint32_t value;

	memcpy(&value, object + offset, sizeof(value));
	return value;
}
