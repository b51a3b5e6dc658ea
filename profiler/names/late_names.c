#include "profiler/names/late_names.h"

#include "profiler/base/error.h"
#include "profiler/binaries/recorded.h"
#include "profiler/names/binary_names.h"

#define MOST_OPEN_BINARIES 200
#define MOST_WARNINGS 5

/* Both are NULL for a binary that was not found. */
struct opened {
	struct binary *binary;
	struct binary_names *names;
};

struct late_namer {
	const struct naming_options *options;
	struct folders *folders;
	/* By what identifies a recorded binary. */
	GHashTable *opened;
	unsigned warnings;
};

static void close_opened(gpointer pointer)
{
	struct opened *opened = pointer;

	g_clear_pointer(&opened->names, binary_names_free);
	g_clear_pointer(&opened->binary, binary_free);
	g_free(opened);
}

struct late_namer *late_namer_new(const struct naming_options *options, struct folders *folders)
{
	struct late_namer namer = { options, folders,
				    g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							  close_opened) };

	return g_memdup2(&namer, sizeof(namer));
}

void late_namer_free(struct late_namer *namer)
{
	g_hash_table_unref(namer->opened);
	g_free(namer);
}

static bool has_source(const struct profile *profile, const struct profile_location *location)
{
	return location->line_count && profile_line(profile, location->first_line)->file[0];
}

/* Whether the recorded location has a source file, and the new `lines` have none. */
static bool would_lose_source(const struct profile *profile,
			      const struct profile_location *location, const GArray *lines)
{
	const char *file = g_array_index(lines, struct profile_line, 0).file;

	return has_source(profile, location) && !(file && file[0]);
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

static bool is_nameless(const struct profile *profile, const struct profile_location *location)
{
	return !location->line_count ||
	       strstr(profile_line(profile, location->first_line + location->line_count - 1)
			      ->function,
		      "+0x");
}

static bool any_location(const struct profile *profile, const GArray *ids, typeof(has_source) *test)
{
	for (guint i = 0; i < ids->len; i++) {
		if (test(profile, profile_location(profile, g_array_index(ids, uint32_t, i))))
			return true;
	}
	return false;
}

static void warn_of_missing_names(struct late_namer *namer, const struct profile_binary *recorded)
{
	if (!namer->folders || recorded->path[0] != '/' ||
	    folders_have_refused(namer->folders, recorded->path) ||
	    namer->warnings++ >= MOST_WARNINGS)
		return;
	if (recorded->build_id[0])
		say("some functions still have no names in %s: no file in --debug-dir or "
		    "--binaries has them under the build id %s",
		    recorded->path, recorded->build_id);
	else
		say("some functions still have no names in %s. It has no build id, so its file "
		    "must have its name, or that of its debug link",
		    recorded->path);
}

static void name_binary(struct late_namer *namer, struct profile *profile,
			const struct profile_binary *recorded, const GArray *ids)
{
	g_autofree char *key =
		g_strdup_printf("%s %" G_GINT64_MODIFIER "x %x %s", recorded->build_id,
				recorded->text_end, recorded->debug_link_crc, recorded->path);
	struct opened *opened = g_hash_table_lookup(namer->opened, key);
	struct recorded_search search = { namer->folders, namer->options->debug_directories,
					  profile->start_time };
	bool is_new = !opened;
	const char *why_not;

	if (is_new) {
		if (g_hash_table_size(namer->opened) == MOST_OPEN_BINARIES)
			g_hash_table_remove_all(namer->opened);
		opened = g_new0(struct opened, 1);
		g_hash_table_insert(namer->opened, g_steal_pointer(&key), opened);
		opened->binary = recorded_binary_open(recorded, &search, &why_not);
		opened->names =
			opened->binary ? binary_names_new(opened->binary, namer->options) : NULL;
	}
	if (opened->names)
		rename_all(profile, ids, opened->names);
	if (is_new && any_location(profile, ids, is_nameless) &&
	    !any_location(profile, ids, has_source))
		warn_of_missing_names(namer, recorded);
}

void late_namer_name(struct late_namer *namer, struct profile *profile)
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

		if (ids && (namer->folders || !any_location(profile, ids, has_source)))
			name_binary(namer, profile, profile_binary(profile, id), ids);
	}
}
