#include "profiler/names/late_names.h"

#include "profiler/binaries/debug_file.h"
#include "profiler/names/binary_names.h"

/*
 * Takes `fd`, which may be -1. NULL unless the file has the recorded build id, or both have none.
 */
static struct binary *open_if_same(const struct profile_binary *recorded, int fd,
				   char **directories)
{
	struct binary *binary;

	if (fd < 0)
		return NULL;
	binary = binary_new(recorded->path, directories);
	binary_open_file(binary, fd);
	if (!binary->image || strcmp(binary->build_id ?: "", recorded->build_id) != 0)
		g_clear_pointer(&binary, binary_free);
	return binary;
}

/* The binary is preferred to a debug file alone, which lacks the PLT and .gopclntab. */
static struct binary *open_recorded(const struct profile_binary *recorded, char **directories)
{
	struct binary *binary = NULL;

	if (recorded->build_id[0] && recorded->path[0] == '/')
		binary = open_if_same(recorded, open_regular_file(recorded->path), directories);
	return binary
		       ?: open_if_same(recorded, debug_file_open_recorded(recorded, directories),
				       directories);
}

/* Whether the recorded location has a source file, and the new `lines` have none. */
static bool would_lose_source(const struct profile *profile,
			      const struct profile_location *location, const GArray *lines)
{
	const char *file = g_array_index(lines, struct profile_line, 0).file;

	return location->line_count && profile_line(profile, location->first_line)->file[0] &&
	       !(file && file[0]);
}

static void rename_all(struct profile *profile, const GArray *ids, struct binary_names *names)
{
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct profile_line));

	for (guint i = 0; i < ids->len; i++) {
		uint32_t id = g_array_index(ids, uint32_t, i);
		const struct profile_location *location = profile_location(profile, id);
		size_t misses = binary_names_misses(names);

		g_array_set_size(lines, 0);
		binary_names_find(names, location->address, lines);
		if (binary_names_misses(names) == misses &&
		    !would_lose_source(profile, location, lines))
			profile_name_location(profile, id, (const void *)lines->data, lines->len);
	}
}

void name_afterwards(struct profile *profile, const struct naming_options *options)
{
	g_autofree GArray **by_binary = g_new0(GArray *, profile->binaries->len);

	for (uint32_t id = 0; id < profile->locations->len; id++) {
		const struct profile_location *location = profile_location(profile, id);
		GArray **ids = &by_binary[location->binary];

		/* No text range: the binary was unusable, so no addresses were recorded. */
		if (location->kind != LOCATION_NATIVE ||
		    !profile_binary(profile, location->binary)->text_end)
			continue;
		*ids = *ids ?: g_array_new(false, false, sizeof(uint32_t));
		g_array_append_val(*ids, id);
	}
	for (guint id = 0; id < profile->binaries->len; id++) {
		g_autoptr(GArray) ids = by_binary[id];
		struct binary *binary =
			ids ? open_recorded(profile_binary(profile, id), options->debug_directories)
			    : NULL;
		struct binary_names *names;

		if (!binary)
			continue;
		names = binary_names_new(binary, options);
		rename_all(profile, ids, names);
		binary_names_free(names);
		binary_free(binary);
	}
}
