#include "profiler/cli/progress.h"

#include <inttypes.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"

#define FIRST_SHOWN_NS (400 * NS_PER_MS)
#define REDRAW_NS (100 * NS_PER_MS)

bool progress_is_wanted(void)
{
	return isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

void record_progress_show(const struct pipeline_counts *counts, uint64_t elapsed_ns)
{
	status_line_show("recording: %.1f s, %" PRIu64 " samples, %.1f%% whole",
			 (double)elapsed_ns / 1e9, counts->samples, pipeline_percent_whole(counts));
}

struct read_progress read_progress_begin(unsigned file_count)
{
	return (struct read_progress){ file_count, .due = progress_is_wanted()
								  ? monotonic_ns() + FIRST_SHOWN_NS
								  : UINT64_MAX };
}

void read_progress_show(void *context, uint64_t position, uint64_t size)
{
	struct read_progress *progress = context;

	if (progress->due == UINT64_MAX || monotonic_ns() < progress->due)
		return;
	progress->due = monotonic_ns() + REDRAW_NS;
	if (progress->file_count > 1)
		status_line_show("reading: file %u of %u", progress->files_done + 1,
				 progress->file_count);
	else if (size)
		status_line_show("reading: %.0f%%",
				 100 * (double)MIN(position, size) / (double)size);
	else
		status_line_show("reading: %" PRIu64 " MiB", position >> 20);
}
