/* Adds one profile to another, leaving out the samples that a filter rejects. */
#pragma once

#include "report/model/filter.h"

struct merger;

struct merger *merger_new(struct profile *into, const struct filter *filter);
/* An empty profile to read an input into. merger_add takes no other kind. */
struct profile *merger_new_input(const struct merger *merger);
void merger_free(struct merger *merger);
/* On the merged timeline, `from` starts where the previous input ended. `path` is for messages. */
bool merger_add(struct merger *merger, struct profile *from, const char *path, GError **error);
