#include "profiler/sources/heap/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/sources/heap/lane_reader.h"
#include "profiler/sources/heap/obstacles.h"
#include "profiler/target/child.h"

#define LIBRARY "libunspool-alloc.so"
#define SMALLEST_LANE (2 << 20)
#define REAP_INTERVAL_NS (250 * NS_PER_MS)
/* Listing the processes reads all of /proc, so the time between two checks doubles. */
#define FIRST_CHECK_NS (20 * NS_PER_MS)
#define RAREST_CHECK_NS (10 * NS_PER_SECOND)

struct preload {
	char *library;
	int fd;
	struct lane_reader reader;
	uint64_t reaped_at;
	/* The paths of the programs that have been examined. */
	GHashTable *programs;
	uint64_t check_interval;
	uint64_t next_check;
};

/* Beside the program in a build folder, or where it was installed, even if that tree has moved. */
static char *find_library(GError **error)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(program ?: ""),
			*prefix = g_path_get_dirname(BINDIR);
	g_autofree char *installed =
		g_str_has_prefix(PKGLIBDIR, prefix)
			? g_strconcat(folder, "/../", &PKGLIBDIR[strlen(prefix)], NULL)
			: g_strdup(PKGLIBDIR);

	for (const char **place = (const char *[]){ folder, installed, NULL }; *place; place++) {
		g_autofree char *path = g_canonicalize_filename(LIBRARY, *place);

		if (access(path, R_OK) != 0)
			continue;
		if (!strpbrk(path, " :"))
			return g_steal_pointer(&path);
		fail(error,
		     "%s cannot be preloaded, as its path has a space or a colon. Install unspool "
		     "elsewhere",
		     path);
		return NULL;
	}
	fail(error, "--alloc needs " LIBRARY ", which is neither in %s nor in " PKGLIBDIR, folder);
	return NULL;
}

static bool share_memory(struct preload *preload, const struct sampling *sampling, GError **error)
{
	struct heap_settings settings = { HEAP_RING_VERSION, 0, sampling->alloc_interval,
					  sampling->stack_size ?: DEFAULT_BPF_STACK_SIZE,
					  SMALLEST_LANE };
	struct heap_ring *ring = MAP_FAILED;
	struct stat namespace = { 0 };

	stat("/proc/self/ns/pid", &namespace);
	settings.pid_namespace = namespace.st_ino;
	while (settings.lane_size < 2 * settings.stack_size)
		settings.lane_size *= 2;
	preload->fd = memfd_create("unspool-alloc", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* With its size sealed, no process can make another's access to it fault. */
	if (preload->fd >= 0 && ftruncate(preload->fd, (off_t)heap_ring_size(&settings)) == 0 &&
	    fcntl(preload->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		ring = mmap(NULL, heap_ring_size(&settings), PROT_READ | PROT_WRITE, MAP_SHARED,
			    preload->fd, 0);
	if (ring == MAP_FAILED)
		return fail(error, "cannot share memory with the command: %s", g_strerror(errno));
	ring->settings = settings;
	lane_reader_init(&preload->reader, ring);
	return true;
}

struct preload *preload_new(const struct sampling *sampling, const char *program, GError **error)
{
	g_autofree char *path = g_find_program_in_path(program);
	struct obstacle obstacle = path ? obstacle_to_preloading(path) : (struct obstacle){ 0 };
	struct preload *preload = g_new(struct preload, 1);

	*preload = (struct preload){ .fd = -1,
				     .programs = g_hash_table_new_full(g_str_hash, g_str_equal,
								       g_free, NULL),
				     .check_interval = FIRST_CHECK_NS };
	if (obstacle.is_partial) {
		say("%s %s", program, obstacle.reason);
		g_hash_table_add(preload->programs, realpath(path, NULL) ?: g_strdup(path));
	}
	if (obstacle.reason && !obstacle.is_partial)
		fail(error, "cannot sample allocations: %s %s", program, obstacle.reason);
	else if ((preload->library = find_library(error)) && share_memory(preload, sampling, error))
		return preload;
	preload_free(preload);
	return NULL;
}

void preload_free(struct preload *preload)
{
	if (preload->reader.ring) {
		preload_stop(preload);
		munmap(preload->reader.ring, heap_ring_size(&preload->reader.settings));
		lane_reader_clear(&preload->reader);
	}
	if (preload->fd >= 0)
		close(preload->fd);
	g_hash_table_unref(preload->programs);
	g_free(preload->library);
	g_free(preload);
}

static char **prepend(char **environment, const char *name, const char *item)
{
	g_autofree char *value = g_strjoin(":", item, g_environ_getenv(environment, name), NULL);

	return g_environ_setenv(environment, name, value, true);
}

char **preload_environment(const struct preload *preload)
{
	/* /proc may be that of another pid namespace, where getpid() is not our id. */
	g_autofree char *self = g_file_read_link("/proc/self", NULL), *ring = NULL;
	char **environment = prepend(g_get_environ(), "LD_PRELOAD", preload->library);
	struct stat status = { 0 };

	fstat(preload->fd, &status);
	ring = g_strdup_printf("%ju:/proc/%s/fd/%d", (uintmax_t)status.st_ino, self ?: "0",
			       preload->fd);
	/* AddressSanitizer would refuse to run behind another library. */
	environment = prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
	return g_environ_setenv(environment, HEAP_RING_VARIABLE, ring, true);
}

bool preload_has_events(const struct preload *preload)
{
	return lane_reader_has_messages(&preload->reader);
}

void preload_read(struct preload *preload, void (*take)(void *context, struct event *event),
		  void *context)
{
	preload->reader.take = take;
	preload->reader.context = context;
	if (monotonic_ns() < preload->reaped_at + REAP_INTERVAL_NS) {
		lane_reader_read(&preload->reader);
		return;
	}
	lane_reader_read_and_reap(&preload->reader);
	preload->reaped_at = monotonic_ns();
}

void preload_set_chain_plan(struct preload *preload, uint32_t pid, const struct chain_plan *plan)
{
	struct plan_slot *slot = &preload->reader.ring->plans[pid % PLAN_SLOTS];

	slot->set_at = 0;
	atomic_thread_fence(memory_order_release);
	slot->pid = pid;
	slot->plan = *plan;
	slot->set_at = monotonic_ns();
}

void preload_check_processes(struct preload *preload)
{
	g_autoptr(GArray) family = NULL;

	if (monotonic_ns() < preload->next_check)
		return;
	family = child_descendants();
	for (guint i = 0; i < family->len; i++) {
		g_autofree char *link =
			g_strdup_printf("/proc/%d/exe", g_array_index(family, int, i));
		char *path = g_file_read_link(link, NULL);
		const char *reason;

		if (path && g_hash_table_add(preload->programs, path) &&
		    (reason = obstacle_to_preloading(link).reason))
			say("%s %s", path, reason);
	}
	preload->next_check = monotonic_ns() + preload->check_interval;
	preload->check_interval = MIN(2 * preload->check_interval, RAREST_CHECK_NS);
}

void preload_stop(struct preload *preload)
{
	preload->reader.ring->is_closed = true;
}

void preload_add_totals(const struct preload *preload, struct sampler_totals *totals)
{
	const struct heap_ring *ring = preload->reader.ring;

	totals->lost_samples += ring->lost_samples;
	totals->lost_frees += ring->lost_frees;
	totals->lost_tracking += ring->lost_tracking;
	totals->foreign_processes += ring->foreign_processes;
	totals->preloaded_programs += preload->reader.starts;
	totals->ring_bytes += LANE_COUNT * preload->reader.settings.lane_size;
	totals->sample_bytes += preload->reader.bytes;
}
