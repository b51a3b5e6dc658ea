/*
 * JIT code, as it was read from a running process. A sample is walked some time after it was taken,
 * and the code may have been replaced by then. So each page keeps its last few versions, with when
 * each was seen.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A zeroed one is empty. Any thread may read through it. */
struct live_code {
	GMutex lock;
	GHashTable *_Atomic pages;
};

struct code_view {
	/* The times of the first and the last sample being walked. */
	uint64_t first;
	uint64_t last;
	/* Gives the code as it was last seen before them, and not as it was next seen after. */
	bool is_before;
	/* A page that was last seen before this is read again. */
	uint64_t fresh_since;
	/* No sample before this will be walked any more. */
	uint64_t oldest_wanted;
	/* Set when bytes that were read may have changed between `first` and `last`. */
	bool saw_change;
	/* How often it would have been better to read a virtual machine's object sooner. */
	unsigned surprises;
};

/* Which state of the code this thread's reads get. At first, that is the newest. */
extern _Thread_local struct code_view code_view;

/*
 * If the process is gone, the old copies serve. Returns the number of bytes read, which is short at
 * the first unreadable page.
 */
size_t live_code_read(struct live_code *code, int tid, uint64_t address, void *buffer, size_t size);
void live_code_clear(struct live_code *code);
