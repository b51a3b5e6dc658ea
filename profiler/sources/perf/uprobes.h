/*
 * Probes of user-space functions. Each is defined in tracefs, and is then a tracepoint. perf's own
 * uprobe PMU needs no definition, but a thread that inherits such an event fails to fork.
 */
#pragma once

#include "profiler/base/error.h"
#include "profiler/binaries/binary.h"

#define UPROBE_PREFIX "uprobe:"

/* A zeroed one has no places yet. */
struct uprobe {
	/* As a tracepoint. */
	char *name;
	uint64_t id;
};

/* Adds a place at which it fires: a function's offset in a file. All or none must be returns. */
bool uprobe_add(struct uprobe *probe, const char *path, uint64_t offset, bool is_return,
		GError **error);
/* Close its events before. */
void uprobe_remove(struct uprobe *probe);

/* The file offset of a function of a binary that has an image. */
bool uprobe_find_symbol(const struct binary *binary, const char *name, uint64_t *offset_ret);
/* For uprobe:BINARY:FUNCTION. BINARY is a path, a program on the PATH, or a library such as libc.
 */
bool uprobe_parse(const char *text, struct uprobe *ret, GError **error);
