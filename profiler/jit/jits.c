#include "profiler/jit/jits.h"

#include <sys/stat.h>
#include <unistd.h>

#include "profiler/clock.h"
#include "profiler/error.h"
#include "profiler/files.h"
#include "profiler/jit/code_files.h"
#include "profiler/target/proc.h"
#include "report/model/pair_table.h"

#define UPDATE_INTERVAL_NS (20 * NS_PER_MS)
/* A mapping is heard of before its process is. */
#define SHORTEST_LIFE_NS (2 * NS_PER_SECOND)
/* Files' times and processes' start times are both coarse. */
#define CLOCK_SLACK_NS (50 * NS_PER_MS)
/* Even a runtime that names its code leaves out a few stubs. */
#define NOTABLE_MISSES 20

static const struct runtime {
	const char *file;
	const char *for_names;
	const char *for_stacks;
} runtimes[] = {
	{ "", "Have its runtime write /tmp/perf-PID.map, or a jitdump file" },
	{ "libjvm.so",
	  "For Java, run `jcmd PID Compiler.perfmap` before or while you record, or start it with "
	  "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
	  "start Java with -XX:+PreserveFramePointer" },
	{ "node", "Start node with --perf-basic-prof --interpreted-frames-native-stack" },
	{ "libnode.so", "Start node with --perf-basic-prof --interpreted-frames-native-stack" },
	{ "libcoreclr.so", "Start .NET with DOTNET_PerfMapEnabled=1" },
	{ "beam.smp", "Start Erlang with +JPperf true" },
};

struct jit {
	uint32_t pid;
	unsigned runtime;
	uint64_t heard_at;
	/* The rest is set up with its first generated code. */
	char *map_path;
	int root;
	/* Nanoseconds since 1970. A file that is older belongs to an earlier process with this id.
	 */
	uint64_t started_at;
	struct stat map_status;
	struct perf_map map;
	int dump_fd;
	struct jit_dump dump;
	struct code_table table;
	/* From an address to its location, which waits for a name. */
	GHashTable *unnamed;
	guint count_when_tried;
};

struct jits {
	bool is_live;
	GHashTable *by_pid;
	uint64_t updated_at;
	/* A bit for each runtime. */
	unsigned sampled;
	unsigned lacked_names;
};

static void jit_free(gpointer pointer)
{
	struct jit *jit = pointer;

	root_close(jit->root);
	if (jit->dump_fd >= 0)
		close(jit->dump_fd);
	code_table_clear(&jit->table);
	g_hash_table_unref(jit->unnamed);
	g_free(jit->map_path);
	g_free(jit);
}

struct jits *jits_new(bool is_live)
{
	struct jits *jits = g_new0(struct jits, 1);

	jits->is_live = is_live;
	jits->by_pid = g_hash_table_new_full(NULL, NULL, NULL, jit_free);
	return jits;
}

void jits_free(struct jits *jits)
{
	g_hash_table_unref(jits->by_pid);
	g_free(jits);
}

static struct jit *jit_of(struct jits *jits, uint32_t pid)
{
	struct jit *jit = g_hash_table_lookup(jits->by_pid, GUINT_TO_POINTER(pid));

	if (!jit) {
		jit = g_new(struct jit, 1);
		*jit = (struct jit){ pid, .heard_at = monotonic_ns(), .root = OUR_ROOT,
				     .dump_fd = -1, .unnamed = pair_table_new() };
		code_table_init(&jit->table);
		g_hash_table_insert(jits->by_pid, GUINT_TO_POINTER(pid), jit);
	}
	return jit;
}

static void read_files(struct jit *jit, bool is_last)
{
	int fd = jit->map_path ? open_no_link_in_root(jit->root, jit->map_path) : -1;
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0 &&
	    timespec_ns(status.st_mtim) + CLOCK_SLACK_NS >= jit->started_at &&
	    (is_last || status.st_size != jit->map_status.st_size ||
	     timespec_ns(status.st_mtim) != timespec_ns(jit->map_status.st_mtim))) {
		/* The lines have no times. The last write to the file is the best bound on them. */
		uint64_t written_at =
			timespec_ns(status.st_mtim) - (clock_ns(CLOCK_REALTIME) - monotonic_ns());

		perf_map_read(&jit->map, fd, jit->map.offset ? written_at : 0, is_last,
			      &jit->table);
		jit->map_status = status;
	}
	if (fd >= 0)
		close(fd);
	if (jit->dump_fd >= 0)
		jit_dump_read(&jit->dump, jit->dump_fd,
			      jit->table.functions->len ? monotonic_ns() : 0, &jit->table);
}

static void find_files(const struct jits *jits, struct jit *jit, uint32_t tid)
{
	uint64_t own_pid = jits->is_live ? status_field((int)jit->pid, "NSpid") : 0, ticks;

	jit->map_path = g_strdup_printf("/tmp/perf-%" G_GUINT64_FORMAT ".map", own_pid ?: jit->pid);
	if (jits->is_live)
		jit->root = root_open(tid);
	if (jits->is_live && stat_fields((int)jit->pid, 0, STAT_START_TIME, 1, &ticks))
		jit->started_at =
			clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) + ticks_to_ns(ticks);
	read_files(jit, false);
}

void jits_note_mapping(struct jits *jits, const struct event *event, bool is_generated)
{
	const char *path = event_text(event), *base = strrchr(path, '/');
	bool is_dump = base && g_str_has_prefix(base, "/jit-") && g_str_has_suffix(base, ".dump");
	struct jit *jit;

	for (unsigned i = 1; base && i < G_N_ELEMENTS(runtimes); i++) {
		if (g_str_has_prefix(base + 1, runtimes[i].file))
			jit_of(jits, event->pid)->runtime = i;
	}
	if (!is_dump && (!is_generated || (path[0] == '[' && path[1] == 'v')))
		return;
	jit = jit_of(jits, event->pid);
	if (!jit->map_path)
		find_files(jits, jit, event->tid);
	if (is_dump && jit->dump_fd < 0) {
		jit->dump_fd = open_no_link_in_root(jit->root, path);
		read_files(jit, false);
	}
}

static void set_name(struct profile *profile, uint32_t location, const char *name)
{
	profile_name_location(profile, location, &(struct profile_line){ .function = name }, 1);
}

uint32_t jits_locate(struct jits *jits, struct profile *profile, uint32_t pid, uint32_t binary,
		     uint64_t address, uint64_t time)
{
	struct jit *jit = jit_of(jits, pid);
	struct generated_function *function = code_table_find(&jit->table, address, time);
	uint32_t id;

	jits->sampled |= 1U << jit->runtime;
	if (function && !function->location) {
		function->location =
			profile_add_location(profile, LOCATION_GENERATED, binary, function->start) +
			1;
		set_name(profile, function->location - 1, function->name);
	}
	if (function)
		return function->location - 1;
	if (pair_table_find(jit->unnamed, address, &id))
		return id;
	return pair_table_add(jit->unnamed, address,
			      profile_add_location(profile, LOCATION_GENERATED, binary, address));
}

static void name_waiting(struct jits *jits, struct jit *jit, struct profile *profile, bool is_last)
{
	GHashTableIter at;
	gpointer address;
	unsigned misses = 0;

	read_files(jit, is_last);
	if (!is_last && jit->count_when_tried == jit->table.functions->len)
		return;
	jit->count_when_tried = jit->table.functions->len;
	for (g_hash_table_iter_init(&at, jit->unnamed);
	     g_hash_table_iter_next(&at, &address, NULL);) {
		const struct generated_function *function =
			code_table_find(&jit->table, GPOINTER_TO_SIZE(address), 0);
		g_autofree char *memory = NULL;
		uint32_t id;

		if (!function && !is_last)
			continue;
		pair_table_find(jit->unnamed, GPOINTER_TO_SIZE(address), &id);
		memory = g_path_get_basename(
			profile_binary(profile, profile_location(profile, id)->binary)->path);
		set_name(profile, id, function ? function->name : memory);
		jits->lacked_names |= (unsigned)(!function && (!jit->table.functions->len ||
							       ++misses > NOTABLE_MISSES))
				      << jit->runtime;
		g_hash_table_iter_remove(&at);
	}
}

void jits_update(struct jits *jits, struct profile *profile, GHashTable *processes)
{
	uint64_t now = monotonic_ns();
	GHashTableIter at;
	gpointer pid, value;

	if (now - jits->updated_at < UPDATE_INTERVAL_NS)
		return;
	jits->updated_at = now;
	for (g_hash_table_iter_init(&at, jits->by_pid);
	     g_hash_table_iter_next(&at, &pid, &value);) {
		struct jit *jit = value;
		bool is_gone = !g_hash_table_contains(processes, pid) &&
			       now - jit->heard_at > SHORTEST_LIFE_NS;

		name_waiting(jits, jit, profile, is_gone);
		if (is_gone)
			g_hash_table_iter_remove(&at);
	}
}

void jits_settle(struct jits *jits, struct profile *profile)
{
	GHashTableIter at;
	gpointer value;

	for (g_hash_table_iter_init(&at, jits->by_pid);
	     g_hash_table_iter_next(&at, NULL, &value);) {
		if (g_hash_table_size(((struct jit *)value)->unnamed))
			name_waiting(jits, value, profile, true);
	}
}

void jits_forget_locations(struct jits *jits)
{
	GHashTableIter at;
	gpointer value;

	for (g_hash_table_iter_init(&at, jits->by_pid);
	     g_hash_table_iter_next(&at, NULL, &value);) {
		GArray *functions = ((struct jit *)value)->table.functions;

		for (guint i = 0; i < functions->len; i++)
			g_array_index(functions, struct generated_function, i).location = 0;
	}
}

void jits_report(const struct jits *jits, bool were_cut)
{
	for (unsigned i = 0; i < G_N_ELEMENTS(runtimes); i++) {
		if (jits->lacked_names >> i & 1)
			say("some generated code has no names. %s", runtimes[i].for_names);
		if ((jits->sampled >> i & 1) && were_cut && runtimes[i].for_stacks)
			say("for more whole stacks, %s", runtimes[i].for_stacks);
	}
}
