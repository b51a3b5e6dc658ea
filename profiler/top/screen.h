/* The terminal view of `unspool top`. */
#pragma once

#include "profiler/pipeline/pipeline.h"
#include "report/model/call_tree.h"

struct screen;

struct screen *screen_open(const struct profile *profile, const struct view_options *view,
			   GError **error);
/* Leaves the terminal as it was. */
void screen_close(struct screen *screen);
/* Adds an interval's samples, which must all be new, and drops the oldest interval. */
void screen_add(struct screen *screen, const struct profile *profile, uint64_t duration_ns,
		const struct pipeline_counts *counts);
/* Handles keys and changes of size. False if the user quits. */
bool screen_take_keys(struct screen *screen);
