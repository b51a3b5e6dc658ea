/* Which samples a report keeps. merge.h applies it. */
#pragma once

#include "report/model/profile.h"

struct filter {
	/* Arrays of int. NULL or empty matches every id. */
	GArray *pids;
	GArray *tids;
	/* `pids` also matches their descendants. */
	bool takes_descendants;
	/* NULL, or what the name of a thread or of its process must match. */
	GRegex *comm;
	/* A time range, counted from each input's start. A `to_ns` of 0 means its end. */
	uint64_t from_ns;
	uint64_t to_ns;
	/*
	 * A frame of the stack must match `focus`, and none may match `ignore`. Each may be NULL.
	 */
	GRegex *focus;
	GRegex *ignore;
};

bool filter_is_empty(const struct filter *filter);
bool filter_uses_ids(const struct filter *filter);
/* If it does, the input profiles must be read with `keeps_timeline` set. */
bool filter_uses_time(const struct filter *filter);
bool filter_passes_thread(const struct filter *filter, const struct profile_thread *thread);

/* Cuts the kernel's frames off every stack. Add no samples afterwards. */
void profile_drop_kernel(struct profile *profile);
