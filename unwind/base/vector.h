/* Growable arrays that report a failed allocation. A zeroed vector is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define VECTOR(type)                     \
	struct {                         \
		__typeof__(type) *items; \
		size_t count;            \
		size_t capacity;         \
	}

/* Returns the items, moved if need be. On failure `*capacity` stays below `wanted`. */
void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define vector_reserve(vector, wanted)                                                  \
	((vector)->capacity >= (wanted) ||                                              \
	 ((vector)->items = vector_grow((vector)->items, &(vector)->capacity, (wanted), \
					sizeof(__typeof__(*(vector)->items))),          \
	  (vector)->capacity >= (wanted)))

#define vector_push(vector, ...)                        \
	(vector_reserve(vector, (vector)->count + 1) && \
	 ((vector)->items[(vector)->count++] = (__VA_ARGS__), true))

#define vector_sort(vector, compare)                                                          \
	((vector)->count                                                                      \
		 ? qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare) \
		 : (void)0)

/*
 * Binary search: how many items have a key of at most `key`. Each item begins with its uint64_t
 * key, and they are sorted by it.
 */
static inline size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (*(const uint64_t *)((const char *)items + middle * item_size) <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

#define vector_count_up_to(vector, key) \
	count_up_to((vector)->items, (vector)->count, sizeof(*(vector)->items), key)

/* For qsort, over items that begin with a uint64_t key. */
int compare_keys(const void *a, const void *b);
