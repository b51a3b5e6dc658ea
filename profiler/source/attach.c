#include "profiler/source/attach.h"
#include "profiler/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Threads that start after their creator is followed inherit its events, so rescans die down. */
#define MAX_SCANS 8

/* A number from the status file, or 0. */
static int status_field(int pid, const char *label)
{
	g_autofree char *status = read_proc(pid, "status");
	const char *line = strstr(status ? status : "", label);

	return line ? (int)strtol(line + strlen(label), NULL, 10) : 0;
}

static GArray *list_numbers(const char *path)
{
	GArray *numbers = g_array_new(false, false, sizeof(int));
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		int number = (int)strtol(name, NULL, 10);

		if (number > 0)
			g_array_append_val(numbers, number);
	}
	return numbers;
}

static GArray *list_threads(int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);

	return list_numbers(path);
}

bool process_check(int pid, GError **error)
{
	int group = status_field(pid, "\nTgid:");

	if (!group)
		return fail(error, "there is no process %d. Find the id with `pgrep NAME`", pid);
	if (group != pid)
		return fail(error, "%d is a thread of process %d. Use -p %d", pid, group, group);
	return true;
}

char *process_name(int pid)
{
	char *name = read_proc(pid, "comm");

	if (name && g_str_has_suffix(name, "\n"))
		name[strlen(name) - 1] = '\0';
	return name;
}

/* Parses "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". NULL unless it is executable. */
static struct event *parse_mapping(char *line)
{
	struct mapping_event mapping = { .start = strtoull(line, &line, 16) };
	struct event *event;
	unsigned major;

	mapping.end = strtoull(line + 1, &line, 16);
	if (strlen(line) < strlen(" r-xp ") || line[3] != 'x')
		return NULL;
	mapping.offset = strtoull(line + strlen(" r-xp "), &line, 16);
	major = (unsigned)strtoul(line, &line, 16);
	mapping.identity.device = makedev(major, (unsigned)strtoul(line + 1, &line, 16));
	mapping.identity.inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	event = event_new_with_text(EVENT_MAPPING, line, strlen(line));
	event->mapping = mapping;
	return event;
}

static void add_event(GPtrArray *events, struct event *event, int pid, int tid)
{
	event->pid = (uint32_t)pid;
	event->tid = (uint32_t)tid;
	g_ptr_array_add(events, event);
}

/* Returns whether the thread had any: a first thread that has exited shows none. */
static bool describe_mappings(int pid, int tid, GPtrArray *events)
{
	g_autofree char *maps = read_proc(tid, "maps");
	char *rest;

	if (!maps || !maps[0])
		return false;
	for (char *line = strtok_r(maps, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		struct event *event = parse_mapping(line);

		if (event)
			add_event(events, event, pid, tid);
	}
	return true;
}

void describe_process(int pid, GPtrArray *events)
{
	g_autoptr(GArray) threads = list_threads(pid);
	bool has_mappings = false;

	for (guint i = 0; i < threads->len; i++) {
		int tid = g_array_index(threads, int, i);
		g_autofree char *name = process_name(tid);

		if (name)
			add_event(events, event_new_with_text(EVENT_NAME, name, strlen(name)), pid,
				  tid);
		has_mappings = has_mappings || describe_mappings(pid, tid, events);
	}
}

/* Appends to `family` every descendant that it lacks, but for this process and its own. */
static void add_descendants(GArray *family)
{
	g_autoptr(GArray) everyone = list_numbers("/proc");
	g_autoptr(GHashTable) members = g_hash_table_new(NULL, NULL);
	g_autofree int *parents = g_new(int, everyone->len);
	guint known = 0;

	for (guint i = 0; i < everyone->len; i++)
		parents[i] = status_field(g_array_index(everyone, int, i), "\nPPid:");
	while (known < family->len) {
		for (; known < family->len; known++)
			g_hash_table_add(members,
					 GINT_TO_POINTER(g_array_index(family, int, known)));
		for (guint i = 0; i < everyone->len; i++) {
			int pid = g_array_index(everyone, int, i);

			if (g_hash_table_contains(members, GINT_TO_POINTER(parents[i])) &&
			    !g_hash_table_contains(members, GINT_TO_POINTER(pid)) &&
			    pid != getpid())
				g_array_append_val(family, pid);
		}
	}
}

static bool follow_new_threads(struct sampler *sampler, int pid, GHashTable *followed,
			       GError **error)
{
	g_autoptr(GArray) threads = list_threads(pid);

	for (guint i = 0; i < threads->len; i++) {
		int tid = g_array_index(threads, int, i);

		if (g_hash_table_add(followed, GINT_TO_POINTER(tid)) &&
		    !sampler_follow(sampler, tid, error))
			return false;
	}
	return true;
}

bool attach(struct sampler *sampler, const GArray *pids, GPtrArray *events, GError **error)
{
	g_autoptr(GArray) family = g_array_copy((GArray *)pids);
	g_autoptr(GHashTable) followed = g_hash_table_new(NULL, NULL);

	for (unsigned scan = 0, count_before = G_MAXUINT;
	     scan < MAX_SCANS && count_before != g_hash_table_size(followed); scan++) {
		count_before = g_hash_table_size(followed);
		add_descendants(family);
		for (guint i = 0; i < family->len; i++) {
			g_autoptr(GError) refusal = NULL;

			if (follow_new_threads(sampler, g_array_index(family, int, i), followed,
					       &refusal))
				continue;
			if (i < pids->len) {
				g_propagate_error(error, g_steal_pointer(&refusal));
				return false;
			}
			if (scan == 0)
				say("leaving out a child: %s", refusal->message);
		}
	}
	/* Only now, so that no change falls between what we read and what the kernel reports. */
	for (guint i = 0; i < family->len; i++)
		describe_process(g_array_index(family, int, i), events);
	return true;
}
