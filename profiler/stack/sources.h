/* The two inputs of `unspool stack`: a live process and a core file. Each prints every thread. */
#pragma once

#include "profiler/stack/dump.h"

bool print_process(int pid, const struct pipeline_options *options,
		   const struct listing_style *style, GError **error);
/* `program` is for a core that does not name its files, and may be NULL. */
bool print_core(const char *path, const char *program, const struct pipeline_options *options,
		const struct listing_style *style, GError **error);
