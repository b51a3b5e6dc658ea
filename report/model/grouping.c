#include "report/model/grouping.h"

#include <inttypes.h>
#include <string.h>

const char *const group_key_names[] = { "function", "line",    "file",	 "binary", "thread",
					"process",  "command", "cgroup", NULL };

bool grouping_has(const struct grouping *grouping, enum group_key key)
{
	for (unsigned i = 0; i < grouping->count; i++) {
		if (grouping->keys[i] == key)
			return true;
	}
	return !grouping->count && key == GROUP_FUNCTION;
}

bool grouping_has_frames(const struct grouping *grouping)
{
	for (enum group_key key = 0; key < GROUP_THREAD; key++) {
		if (grouping_has(grouping, key))
			return true;
	}
	return false;
}

static void write_frame_key(enum group_key key, const struct group_member *member, GString *name)
{
	const char *binary = member->binary && member->binary[0] ? member->binary : "[unknown]";

	if (!member->function)
		g_string_append(name, "[no frames]");
	else if (key == GROUP_FUNCTION || key == GROUP_BINARY)
		g_string_append(name, key == GROUP_FUNCTION ? member->function : binary);
	else if (!member->line || !member->line->file[0])
		g_string_append_printf(name, "%s (no %s)",
				       key == GROUP_LINE ? member->function : binary,
				       key == GROUP_LINE ? "line" : "source");
	else if (key == GROUP_FILE)
		g_string_append(name, member->line->file);
	else
		g_string_append_printf(name, "%s:%" PRIu32, member->line->file,
				       member->line->number);
}

static void write_thread_key(enum group_key key, const struct profile_thread *thread, GString *name)
{
	g_autofree char *title = NULL;

	if (key == GROUP_THREAD)
		g_string_append(name, title = profile_thread_title(thread));
	else if (key == GROUP_PROCESS)
		g_string_append(name, title = profile_process_title(thread));
	else if (key == GROUP_CGROUP)
		g_string_append(name, thread->cgroup[0] ? thread->cgroup : "[unknown]");
	else if (thread->command[0])
		g_string_append(name, thread->command);
	else
		g_string_append_printf(name, "[%s]", thread->process_name);
}

void grouping_write_name(const struct grouping *grouping, const struct group_member *member,
			 GString *name)
{
	for (unsigned i = 0; i < grouping->count; i++) {
		if (i)
			g_string_append(name, GROUP_SEPARATOR);
		if (grouping->keys[i] < GROUP_THREAD)
			write_frame_key(grouping->keys[i], member, name);
		else
			write_thread_key(grouping->keys[i], member->thread, name);
	}
}

const char **grouping_name_binaries(const struct profile *profile)
{
	const char **names = g_new(const char *, profile->binaries->len);
	/* From a file's name to its path, or to "" if it has several. */
	g_autoptr(GHashTable) paths = g_hash_table_new(g_str_hash, g_str_equal);

	for (guint id = 0; id < profile->binaries->len; id++) {
		const char *path = profile_binary(profile, id)->path, *known;

		names[id] = file_name_of(path);
		known = g_hash_table_lookup(paths, names[id]);
		g_hash_table_insert(paths, (gpointer)names[id],
				    (gpointer)(!known || known == path ? path : ""));
	}
	for (guint id = 0; id < profile->binaries->len; id++) {
		if (g_hash_table_lookup(paths, names[id]) != profile_binary(profile, id)->path)
			names[id] = profile_binary(profile, id)->path;
	}
	return names;
}
