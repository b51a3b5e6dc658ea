/* Names JIT code from /tmp/perf-PID.map, which any process may write. */
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/runtimes/perf_map/map_file.h"
#include "profiler/runtimes/runtime.h"
#include "profiler/target/proc.h"

/* File modification times and process start times are both coarse. */
#define CLOCK_SLACK_NS (50 * NS_PER_MS)

/* Runtimes that can write a map, each recognised by the prefix of a mapped file's name. */
static const struct {
	const char *file;
	struct advice advice;
} writers[] = {
	{ "libjvm.so",
	  { "For Java, run `jcmd PID Compiler.perfmap` before or while you record, or start it "
	    "with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
	    "start Java with -XX:+PreserveFramePointer" } },
	{ "node", { "Start node with --perf-basic-prof --interpreted-frames-native-stack" } },
	{ "libnode.so", { "Start node with --perf-basic-prof --interpreted-frames-native-stack" } },
	{ "libcoreclr.so", { "Start .NET with DOTNET_PerfMapEnabled=1" } },
	{ "beam.smp", { "Start Erlang with +JPperf true" } },
};

#define ANYONE ((uid_t)-1)

struct state {
	struct advice advice;
	/* The rest is set at the process's first mapping of JIT code. */
	char *path;
	int root;
	/*
	 * The process's start, in ns since 1970. An older map is of an earlier process with this
	 * pid.
	 */
	uint64_t started_at;
	/* Its user, who may write the map. */
	uid_t owner;
	uint32_t pid;
	struct stat last_read;
	struct perf_map map;
};

/* ANYONE if the process is gone. The last number of the field is the user for files. */
static uid_t owner_of(uint32_t pid)
{
	return status_field((int)pid, "Pid") ? (uid_t)status_field((int)pid, "Uid") : ANYONE;
}

static struct state *get_or_create_state(void **slot)
{
	static const struct state fresh = { .root = OUR_ROOT };

	return *slot ?: (*slot = g_memdup2(&fresh, sizeof(fresh)));
}

/* In a container, the map is in the container's /tmp, and is named by the pid in there. */
static void find_map(struct state *state, const struct event *mapping, bool is_live)
{
	uint64_t namespace_pid = is_live ? status_field((int)mapping->pid, "NSpid") : 0, ticks;

	state->path = g_strdup_printf("/tmp/perf-%" G_GUINT64_FORMAT ".map",
				      namespace_pid ?: mapping->pid);
	state->pid = mapping->pid;
	state->owner = is_live ? owner_of(mapping->pid) : ANYONE;
	if (is_live)
		state->root = root_open(mapping->tid);
	if (is_live && stat_fields((int)mapping->pid, 0, STAT_START_TIME, 1, &ticks))
		state->started_at =
			clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) + ticks_to_ns(ticks);
}

static bool detect(void **slot, const struct event *event, bool is_live)
{
	const char *path = event_text(event), *base = strrchr(path, '/');

	for (size_t i = 0; base && i < G_N_ELEMENTS(writers); i++) {
		if (g_str_has_prefix(base + 1, writers[i].file))
			get_or_create_state(slot)->advice = writers[i].advice;
	}
	/* [vsyscall] and [vectors] are the kernel's pages, not JIT code. */
	if (!event->mapping.binary->is_generated || g_str_has_prefix(path, "[v") ||
	    get_or_create_state(slot)->path)
		return false;
	find_map(*slot, event, is_live);
	return true;
}

static void free_state(void *context)
{
	struct state *state = context;

	root_close(state->root);
	g_free(state->path);
	g_free(state);
}

static void read_code_names(void *context, struct code_table *code, bool is_last)
{
	struct state *state = context;
	int fd = state->path ? open_no_link_in_root(state->root, state->path) : -1;
	struct stat status;

	if (fd < 0)
		return;
	/* Anyone can put a file in /tmp. */
	if (fstat(fd, &status) == 0 &&
	    (status.st_uid == 0 || status.st_uid == geteuid() || state->owner == ANYONE ||
	     status.st_uid == state->owner || status.st_uid == owner_of(state->pid)) &&
	    timespec_ns(status.st_mtim) + CLOCK_SLACK_NS >= state->started_at &&
	    (is_last || status.st_size != state->last_read.st_size ||
	     timespec_ns(status.st_mtim) != timespec_ns(state->last_read.st_mtim))) {
		/* Lines have no timestamps, so the file's mtime is the best upper bound. */
		uint64_t written_at =
			timespec_ns(status.st_mtim) - (clock_ns(CLOCK_REALTIME) - monotonic_ns());

		perf_map_read(&state->map, fd, state->map.offset ? written_at : 0, is_last, code);
		state->last_read = status;
	}
	close(fd);
}

static struct advice advise(const void *context)
{
	return ((const struct state *)context)->advice;
}

static void *fork_state(const void *context, const struct event *fork, bool is_live)
{
	const struct state *parent = context;
	struct state child = { parent->advice, .root = OUR_ROOT };

	if (parent->path)
		find_map(&child, fork, is_live);
	return g_memdup2(&child, sizeof(child));
}

const struct runtime perf_map_runtime = { detect, free_state, read_code_names, advise, fork_state };
