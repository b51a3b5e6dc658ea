/* What `perf record` wrote, to a file or to a pipe, as a source of events. */
#pragma once

#include <stdio.h>

#include "profiler/events/event.h"
#include "profiler/names/namer.h"
#include "report/model/profile.h"

struct perf_data;

/* Whether a file's first 8 bytes are perf's, in either byte order. */
bool perf_data_has_magic(const char *start);
/* Whether it has the format of `perf record -o -`, which needs no seeking. `start` has 16 bytes. */
bool perf_data_is_streamed(const char *start);
/* Reads the headers. `event` chooses among several, and may be NULL. `path` is for messages,
 * and for finding the other files of a folder. */
struct perf_data *perf_data_open(FILE *in, const char *path, const char *event, GError **error);
void perf_data_free(struct perf_data *data);
/* Filled in by the time that the first sample is passed on. */
const struct kernel_reference *perf_data_kernel(const struct perf_data *data);
/* Streams every record. Where the file is cut short, it says so and keeps what came before.
 * Now and then it tells `show_progress`, which may be NULL, how far it is, in bytes. */
bool perf_data_read(struct perf_data *data, const struct event_sink *sink,
		    void (*show_progress)(void *context, uint64_t position, uint64_t size),
		    void *context, GError **error);
/* After perf_data_read: sets the profile's event, period, title and count of lost samples. */
void perf_data_describe(const struct perf_data *data, struct profile *profile);
