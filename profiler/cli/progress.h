/* The progress line on a terminal, while recording or reading. */
#pragma once

#include "profiler/pipeline/pipeline.h"

/* Whether stderr is a terminal, and we are in its foreground. */
bool progress_is_wanted(void);
void record_progress_show(const struct pipeline_counts *counts, uint64_t elapsed_ns);

struct read_progress {
	unsigned file_count;
	unsigned files_done;
	/* Of the file under way. 0 if that is not known. */
	uint64_t file_size;
	/* When the line is next drawn. */
	uint64_t due;
};

struct read_progress read_progress_begin(unsigned file_count);
/* `progress` is a struct read_progress. It may be called often. `size` is 0 if it is not known. */
void read_progress_show(void *progress, uint64_t position, uint64_t size);
