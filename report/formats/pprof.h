/* pprof's gzipped protocol buffers. */
#pragma once

#include <stdio.h>

#include "report/model/call_tree.h"

/* Comments that begin so end in a number. */
#define LOST_COMMENT "Samples lost: "
#define LOST_RELEASES_COMMENT "Frees lost, so that memory in use is overstated: "

void pprof_write(const struct profile *profile, const struct view_options *options, FILE *out);

/* A slice of a profile's totals, for a server that limits the size of an upload. */
struct pprof_part {
	size_t first_total;
	size_t total_count;
	/* A deeper stack keeps its innermost frames, under a "[too deep]" root. 0 for no limit. */
	size_t most_frames;
	/* Leave out the pid and tid labels, which have an unbounded number of values. */
	bool omits_ids;
};

/* Encodes the part as a complete pprof file. `*size_ret` is its size before compression. */
GBytes *pprof_encode(const struct profile *profile, const struct view_options *options,
		     const struct pprof_part *part, size_t *size_ret);

/*
 * Reads a profile that is not compressed. Each of its sample types becomes a value, but for a count
 * of samples and their CPU time, which are one.
 */
bool pprof_read(FILE *in, const char *path, struct profile *profile, GError **error);
/* Whether a file that begins so may be a profile: the format has no magic number. */
bool pprof_recognise(const uint8_t *start, size_t size);
