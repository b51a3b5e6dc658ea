/* --group-by: what a table's rows stand for, if not functions. */
#pragma once

#include "report/model/profile.h"

enum group_key {
	/* Of a frame. */
	GROUP_FUNCTION,
	GROUP_LINE,
	GROUP_FILE,
	GROUP_BINARY,
	/* Of a whole stack. */
	GROUP_THREAD,
	GROUP_PROCESS,
	GROUP_COMMAND,
	GROUP_CGROUP,
	GROUP_KEY_COUNT,
};

/* Stands between the keys' values in a group's name. A profile's strings never hold it. */
#define GROUP_SEPARATOR "\t"

/* No keys at all means by function. */
struct grouping {
	unsigned count;
	enum group_key keys[GROUP_KEY_COUNT];
};

/* In the order of the enum, and ending in NULL. */
extern const char *const group_key_names[];

bool grouping_has(const struct grouping *grouping, enum group_key key);
bool grouping_has_frames(const struct grouping *grouping);

/* What the keys' values come from. Only `thread` is set for a stack that has no frame. */
struct group_member {
	const struct profile_thread *thread;
	const char *function;
	const char *binary;
	/* NULL for a location that has no name. */
	const struct profile_line *line;
};

void grouping_write_name(const struct grouping *grouping, const struct group_member *member,
			 GString *name);
/* For each binary, its file's name, or its path if another has that name. Free it with g_free. */
const char **grouping_name_binaries(const struct profile *profile);
