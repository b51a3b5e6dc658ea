/* Sends profiles to Grafana Pyroscope on its own thread, so a slow server cannot stall sampling. */
#pragma once

#include "profiler/continuous/push_arguments.h"
#include "report/model/call_tree.h"

struct pusher;

/* The arguments must outlast it. */
struct pusher *pusher_new(const struct push_arguments *arguments, const char *target,
			  const struct view_options *view, GError **error);
/* Takes the profile. If too many are waiting, the oldest is dropped. */
void pusher_add(struct pusher *pusher, struct profile *profile);
/* Waits some seconds for the rest to be sent, and frees it. Returns whether all were. */
bool pusher_finish(struct pusher *pusher);
