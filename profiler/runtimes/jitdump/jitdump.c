/*
 * Names JIT code from jit-PID.dump. The JIT maps that file as executable, so that profilers learn
 * its path from a mapping event.
 */
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/runtimes/jitdump/dump_file.h"
#include "profiler/runtimes/runtime.h"

struct state {
	int fd;
	struct jit_dump dump;
};

static void free_state(void *context)
{
	struct state *state = context;

	close(state->fd);
	g_free(state);
}

static bool detect(void **state, const struct event *mapping, bool is_live)
{
	const char *path = event_text(mapping), *base = strrchr(path, '/');
	struct state found = { 0 };
	int root;

	if (!base || !g_str_has_prefix(base, "/jit-") || !g_str_has_suffix(base, ".dump"))
		return false;
	root = is_live ? root_open(mapping->tid) : OUR_ROOT;
	found.fd = open_no_link_in_root(root, path);
	root_close(root);
	if (found.fd < 0)
		return false;
	found.dump.clock_offset = is_live ? time_namespace_offset((int)mapping->tid) : 0;
	/* After an exec, the new program starts a file of its own under the same name. */
	if (*state)
		free_state(*state);
	*state = g_memdup2(&found, sizeof(found));
	return true;
}

static void read_code_names(void *context, struct code_table *code, bool is_last G_GNUC_UNUSED)
{
	struct state *state = context;

	jit_dump_read(&state->dump, state->fd, code->functions->len ? monotonic_ns() : 0, code);
}

const struct runtime jitdump_runtime = { detect, free_state, read_code_names };
