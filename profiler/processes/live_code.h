/* Reads generated code from a running process, a page at a time, and remembers it briefly. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A zeroed one is empty. */
struct live_code {
	GHashTable *pages;
};

/*
 * A page is read again once `epoch` has changed. If the process is gone by then, the old copy
 * serves. Returns how many of the leading bytes it read.
 */
size_t live_code_read(struct live_code *code, int tid, uint64_t epoch, uint64_t address,
		      void *buffer, size_t size);
void live_code_clear(struct live_code *code);
