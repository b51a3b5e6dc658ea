#include "profiler/target/describe.h"

#include <sys/sysmacros.h>

#include "profiler/base/files.h"
#include "profiler/target/proc.h"

struct maps_line {
	struct mapping_event mapping;
	bool is_code;
	const char *path;
	size_t path_length;
};

/* Parses "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". False at the end of the text. */
static bool parse_maps_line(const char **text, struct maps_line *ret)
{
	char *at;
	unsigned major;

	*ret = (struct maps_line){ .mapping.start = strtoull(*text, &at, 16) };
	if (*at != '-')
		return false;
	ret->mapping.end = strtoull(at + 1, &at, 16);
	ret->is_code = at[3] == 'x';
	ret->mapping.offset = strtoull(at + strlen(" r-xp "), &at, 16);
	major = (unsigned)strtoul(at, &at, 16);
	ret->mapping.identity.device = makedev(major, (unsigned)strtoul(at + 1, &at, 16));
	ret->mapping.identity.inode = strtoull(at, &at, 10);
	ret->path = at + strspn(at, " ");
	ret->path_length = strcspn(ret->path, "\n");
	*text = ret->path + ret->path_length;
	return true;
}

static void add_event(GPtrArray *events, struct event *event, int pid, int tid)
{
	event->pid = (uint32_t)pid;
	event->tid = (uint32_t)tid;
	g_ptr_array_add(events, event);
}

static void add_mapping(GPtrArray *events, const struct maps_line *line, int pid, int tid)
{
	struct event *event = event_new_with_text(EVENT_MAPPING, line->path, line->path_length);

	event->mapping = line->mapping;
	event->mapping.is_data = !line->is_code;
	add_event(events, event, pid, tid);
}

static bool is_file(const struct maps_line *line)
{
	return line->mapping.identity.inode && !g_str_has_prefix(line->path, "/anon_hugepage");
}

/*
 * A program that moves its text to huge pages may leave no executable mapping of its file:
 *
 *   r--p  /usr/bin/server
 *   r-xp  (anonymous)
 *   r--p  /usr/bin/server
 *
 * So a file's data mapping is reported too if it adjoins anonymous code.
 */
static void add_data_mapping(GPtrArray *events, const struct maps_line *file,
			     const struct maps_line *code, int pid, int tid)
{
	if (is_file(file) && !file->is_code && code->is_code && !is_file(code))
		add_mapping(events, file, pid, tid);
}

void describe_code(const char *maps, int pid, int tid, GPtrArray *events)
{
	for (struct maps_line line; parse_maps_line(&maps, &line);) {
		if (line.is_code && line.mapping.start < line.mapping.end)
			add_mapping(events, &line, pid, tid);
	}
}

bool describe_mappings(int pid, int tid, GPtrArray *events)
{
	g_autofree char *maps = read_proc(tid, "maps");
	struct maps_line line, previous = { 0 }, first_of_file = { 0 };

	for (const char *text = maps ?: ""; parse_maps_line(&text, &line); previous = line) {
		if (previous.mapping.end == line.mapping.start) {
			add_data_mapping(events, &first_of_file, &line, pid, tid);
			add_data_mapping(events, &line, &previous, pid, tid);
		}
		if (line.mapping.identity.inode != first_of_file.mapping.identity.inode)
			first_of_file = line;
	}
	describe_code(maps ?: "", pid, tid, events);
	return maps && maps[0];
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

uint64_t find_load_address(int tid, uint64_t code_address)
{
	g_autofree char *maps = read_proc(tid, "maps");
	struct maps_line line, first_of_file = { 0 };

	for (const char *text = maps ?: "";
	     parse_maps_line(&text, &line) && line.mapping.start <= code_address;) {
		if (!line.mapping.offset &&
		    (line.mapping.identity.inode != first_of_file.mapping.identity.inode ||
		     !line.mapping.identity.inode))
			first_of_file = line;
		if (code_address < line.mapping.end &&
		    line.mapping.identity.inode == first_of_file.mapping.identity.inode)
			return first_of_file.mapping.start;
	}
	return 0;
}

GArray *list_mapping_ends(int tid)
{
	g_autofree char *maps = read_proc(tid, "maps");
	GArray *ends = g_array_new(false, false, sizeof(uint64_t));
	struct maps_line line;

	for (const char *text = maps ?: ""; parse_maps_line(&text, &line);)
		g_array_append_val(ends, line.mapping.end);
	return ends;
}
