/* pprof's gzipped protocol buffers. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

void pprof_write(const struct profile *profile, const struct view_options *options, FILE *out);

/* Some of a profile's totals, for a server that limits what it takes at once. */
struct pprof_part {
	size_t first_total;
	size_t total_count;
	/* A deeper stack keeps its innermost frames, under a remark. 0 for no limit. */
	size_t most_frames;
	/* Leave out the labels whose values never repeat: the ids of processes and threads. */
	bool omits_ids;
};

/* The part as a whole pprof file. `*size_ret` is its size before compression. */
GBytes *pprof_encode(const struct profile *profile, const struct view_options *options,
		     const struct pprof_part *part, size_t *size_ret);
