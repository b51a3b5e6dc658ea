/* A page cache for JIT code that is read from a running process. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A zeroed one is empty. */
struct live_code {
	GHashTable *pages;
};

/*
 * A cached page is read again once `epoch` has changed. If the process is gone by then, the old
 * copy is used. Returns the number of bytes read, which is short at the first unreadable page.
 */
size_t live_code_read(struct live_code *code, int tid, uint64_t epoch, uint64_t address,
		      void *buffer, size_t size);
void live_code_clear(struct live_code *code);
