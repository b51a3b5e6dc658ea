/* Adds one profile to another, leaving out the samples that a filter rejects. */
#pragma once

#include "report/model/profile.h"

struct filter {
	/* Arrays of int. NULL or empty matches every id. */
	GArray *pids;
	GArray *tids;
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
/* If it does, the input profiles must be read with `keeps_timeline` set. */
bool filter_uses_time(const struct filter *filter);

struct merger;

struct merger *merger_new(struct profile *into, const struct filter *filter);
/* An empty profile to read an input into. merger_add takes no other kind. */
struct profile *merger_new_input(const struct merger *merger);
void merger_free(struct merger *merger);
/* On the merged timeline, `from` starts where the previous input ended. `path` is for messages. */
bool merger_add(struct merger *merger, struct profile *from, const char *path, GError **error);
