/* Sorting and binary search for a GArray whose items begin with a uint64_t start address. */
#pragma once

#include <glib.h>
#include <stdint.h>

static inline int compare_starts(gconstpointer a, gconstpointer b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

/* How many of the sorted items start at or before `address`. GLib only finds exact matches. */
static inline guint count_starting_by(GArray *sorted, uint64_t address)
{
	size_t item_size = g_array_get_element_size(sorted);
	guint low = 0, high = sorted->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (compare_starts(sorted->data + middle * item_size, &address) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
