/* Names Go code from .gopclntab, which has functions, lines and inlining even when stripped. */
#include "profiler/runtimes/runtime.h"

static void add_line(void *lines, const struct unspool_source *source)
{
	struct profile_line line = { source->function ?: "[inlined]", source->file, source->line };

	g_array_append_val(lines, line);
}

static bool name_in_binary(const struct binary *binary, uint64_t address, GArray *lines)
{
	return unspool_image_source(binary->image, address, add_line, lines) == UNSPOOL_OK;
}

const struct runtime go_runtime = { .name_in_binary = name_in_binary };
