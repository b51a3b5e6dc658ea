/* The terminal view of `unspool top`. */
#pragma once

#include "profiler/pipeline/pipeline.h"
#include "report/model/call_tree.h"

struct screen;

struct screen *screen_open(const struct profile *profile, const struct view_options *view,
			   GError **error);
/* Leaves the terminal as it was. */
void screen_close(struct screen *screen);
/* Adds the profile's samples, which must all be new, and decays the weight of earlier ones. */
void screen_add(struct screen *screen, const struct profile *profile,
		const struct pipeline_counts *counts);
/* Handles keys and changes of size. False if the user quits. */
bool screen_take_keys(struct screen *screen);
