/* Adds one profile to another, leaving out the samples that a filter rejects. */
#pragma once

#include "report/model/profile.h"

struct filter {
	/* Arrays of int. NULL or empty lets all through. */
	GArray *pids;
	GArray *tids;
	/* From the start of each profile. A `to_ns` of 0 is the end. */
	uint64_t from_ns;
	uint64_t to_ns;
	/* Some frame must match the first, and none the second. Either may be NULL. */
	GRegex *focus;
	GRegex *ignore;
};

bool filter_is_empty(const struct filter *filter);
/* If so, the profiles that it is applied to must keep their timelines. */
bool filter_uses_time(const struct filter *filter);

struct merger;

struct merger *merger_new(struct profile *into, const struct filter *filter);
void merger_free(struct merger *merger);
/* Its samples follow those so far in time. `path` is for messages. */
bool merger_add(struct merger *merger, const struct profile *from, const char *path,
		GError **error);
