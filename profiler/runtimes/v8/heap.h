/*
 * Objects in V8's heap. An *object* here is a tagged word: an address plus one. The collector may
 * have moved it since the word was read, so its type is checked before anything else is.
 */
#pragma once

#include "profiler/runtimes/v8/layout.h"

#define WORD 8
#define NO_TYPE (-2)

static inline bool is_object(uint64_t word)
{
	return (word & (WORD - 1)) == 1;
}

static inline bool is_smi(uint64_t word)
{
	return (uint32_t)word == 0;
}

static inline int32_t smi_value(uint64_t word)
{
	return (int32_t)(word >> 32);
}

static inline uint64_t field_address(uint64_t object, int64_t offset)
{
	return object - 1 + (uint64_t)offset;
}

static inline uint64_t heap_field(struct v8 *v8, uint64_t object, int64_t offset)
{
	return remote_word(&v8->vm.remote, field_address(object, offset));
}

/* The instance type that a Map gives its objects, or NO_TYPE if the word is no Map. */
int heap_type_of_map(struct v8 *v8, uint64_t map);
int heap_type(struct v8 *v8, uint64_t object);
/* The object itself, or the first of its leading fields, that has that type. Otherwise 0. */
uint64_t heap_find(struct v8 *v8, uint64_t object, int type);

/* An element of any array of words, or 0 past its end. A weak reference becomes a strong one. */
uint64_t heap_element(struct v8 *v8, uint64_t array, int64_t index);
/* A copy of a ByteArray's contents. It is empty for any other object. */
GBytes *heap_bytes(struct v8 *v8, uint64_t array);

/* A string's UTF-16 units. NULL for any other object, or if it has more than `limit`. */
GArray *heap_units(struct v8 *v8, uint64_t string, size_t limit);
/* The same in UTF-8. Free it with g_free. NULL if it is empty, too. */
char *heap_text(struct v8 *v8, uint64_t string);
