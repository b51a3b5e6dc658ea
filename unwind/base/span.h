/*
 * The range of addresses, around one address, for which a lookup gives the same answer. A lookup
 * starts from SPAN_ALL and narrows it at each boundary that it sees, so its result can be cached
 * for the whole span, even if it found nothing.
 */
#pragma once

#include "unwind/base/vector.h"

struct span {
	uint64_t start;
	uint64_t end;
};

#define SPAN_ALL ((struct span){ 0, UINT64_MAX })

/* Narrows the span to the side of `boundary` on which `address` lies. */
static inline void span_cut(struct span *span, uint64_t address, uint64_t boundary)
{
	if (boundary <= address)
		span->start = MAX(span->start, boundary);
	else
		span->end = MIN(span->end, boundary);
}

/*
 * Narrows the span to lie between the starts of the two items on either side of `address`. Items
 * begin with their uint64_t start, and are sorted by it. Returns how many start at or before
 * `address`.
 */
static inline size_t span_cut_between(struct span *span, uint64_t address, const void *items,
				      size_t count, size_t item_size)
{
	size_t after = count_up_to(items, count, item_size, address);

	for (size_t i = after ? after - 1 : 0; i <= after && i < count; i++)
		span_cut(span, address, *(const uint64_t *)((const char *)items + i * item_size));
	return after;
}

#define span_cut_by_vector(span, address, vector) \
	span_cut_between(span, address, (vector)->items, (vector)->count, sizeof(*(vector)->items))
