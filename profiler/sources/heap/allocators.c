#include "profiler/sources/heap/allocators.h"

#include <sys/stat.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/binaries/binary.h"
#include "profiler/bpf/shared.h"
#include "profiler/sources/heap/obstacles.h"
#include "profiler/sources/perf/uprobes.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"

#define TIMED_CALLS 400
#define TIMED_ROUNDS 5

static const struct {
	const char *name;
	enum heap_call call;
} functions[] = {
	{ "malloc", CALL_MALLOC },
	{ "valloc", CALL_MALLOC },
	{ "pvalloc", CALL_MALLOC },
	{ "mallocx", CALL_MALLOC },
	{ "calloc", CALL_CALLOC },
	{ "realloc", CALL_REALLOC },
	{ "rallocx", CALL_REALLOC },
	{ "memalign", CALL_MEMALIGN },
	{ "aligned_alloc", CALL_MEMALIGN },
	{ "posix_memalign", CALL_POSIX_MEMALIGN },
	{ "free", CALL_FREE },
	{ "dallocx", CALL_FREE },
	{ "sdallocx", CALL_FREE },
	{ "_Znwm", CALL_NEW },
	{ "_Znam", CALL_NEW },
	{ "_ZnwmRKSt9nothrow_t", CALL_NEW },
	{ "_ZnamRKSt9nothrow_t", CALL_NEW },
};

struct allocators {
	struct uprobe probes[HEAP_CALL_COUNT];
	/* For each file that has been looked at, by device and inode: whether it has an allocator.
	 */
	GHashTable *files;
	uint64_t call_ns;
};

/* Rust's crate of jemalloc gives its functions a prefix. */
static bool find_function(const struct binary *binary, const char *name, uint64_t *offset_ret)
{
	g_autofree char *prefixed = g_strconcat("_rjem_", name, NULL);

	return uprobe_find_symbol(binary, name, offset_ret) ||
	       uprobe_find_symbol(binary, prefixed, offset_ret);
}

/* An operator new in the same file as malloc bypasses it. Any other calls it. */
static bool probe_functions(struct allocators *allocators, const struct binary *binary,
			    GError **error)
{
	g_autoptr(GHashTable) offsets = g_hash_table_new(NULL, NULL);
	uint64_t offset;
	bool has_own_new = uprobe_find_symbol(binary, "malloc", &offset) &&
			   !uprobe_find_symbol(binary, "__libc_start_main", &offset);

	for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
		enum heap_call call = functions[i].call;

		if ((call == CALL_NEW && !has_own_new) ||
		    !find_function(binary, functions[i].name, &offset) ||
		    !g_hash_table_add(offsets, GSIZE_TO_POINTER(offset)))
			continue;
		/* An exception that passed a return probe would end the program. */
		if (!uprobe_add(&allocators->probes[call], binary->path, offset, false, error) ||
		    (call != CALL_FREE && call != CALL_NEW &&
		     !uprobe_add(&allocators->probes[CALL_RETURN], binary->path, offset, true,
				 error)))
			return false;
	}
	return true;
}

/* Sets `*has_allocator` if the file has one. */
static bool probe_file(struct allocators *allocators, const char *path, bool *has_allocator,
		       GError **error)
{
	struct binary *binary;
	struct stat status;
	gpointer is_allocator;
	uint64_t offset;
	bool is_probed = true;
	char *key;

	if (stat(path, &status) != 0)
		return true;
	key = g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	if (!g_hash_table_lookup_extended(allocators->files, key, NULL, &is_allocator)) {
		binary = binary_new(path, NULL);
		binary_open_file(binary, open_regular_file(path));
		is_allocator =
			GINT_TO_POINTER(binary->image && find_function(binary, "malloc", &offset));
		is_probed = !is_allocator || probe_functions(allocators, binary, error);
		binary_free(binary);
	}
	g_hash_table_insert(allocators->files, key, is_allocator);
	*has_allocator |= is_allocator != NULL;
	return is_probed;
}

static bool probe_process(struct allocators *allocators, int pid, bool is_required, GError **error)
{
	g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(event_free);
	g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
	const char *reason = obstacle_to_probing(program).reason;
	bool has_allocator = false;

	describe_mappings(pid, pid, events);
	for (guint i = 0; !reason && i < events->len; i++) {
		const struct mapping_event *mapping = &((struct event *)events->pdata[i])->mapping;
		g_autofree char *path =
			g_strdup_printf("/proc/%d/map_files/%jx-%jx", pid,
					(uintmax_t)mapping->start, (uintmax_t)mapping->end);

		if (mapping->identity.inode && !probe_file(allocators, path, &has_allocator, error))
			return false;
	}
	if (!reason && !has_allocator)
		reason =
			"has no function named malloc. A static program needs its symbols for this";
	return !reason || !is_required ||
	       fail(error, "cannot sample allocations: process %d %s", pid, reason);
}

static uint64_t time_calls(void)
{
	uint64_t least = UINT64_MAX;

	for (int round = 0; round < TIMED_ROUNDS; round++) {
		uint64_t start = monotonic_ns();

		for (int i = 0; i < TIMED_CALLS / 2; i++) {
			void *volatile block = malloc(1);

			free(block);
		}
		least = MIN(least, monotonic_ns() - start);
	}
	return least / TIMED_CALLS;
}

struct allocators *allocators_probe(struct bpf_sampler *bpf, const GArray *pids, GError **error)
{
	struct allocators *allocators = g_new0(struct allocators, 1);
	g_autoptr(GArray) family = g_array_copy((GArray *)pids);
	bool is_probed = true;

	allocators->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	add_descendants(family);
	/* Our own allocator is probed too, for a moment, to measure what that costs. */
	g_array_append_val(family, (int){ getpid() });
	for (guint i = 0; is_probed && i < family->len; i++)
		is_probed = probe_process(allocators, g_array_index(family, int, i), i < pids->len,
					  error);
	/* The returns come first, so that no call is seen without its return. */
	for (int call = CALL_RETURN; is_probed && call >= 0; call--) {
		if (allocators->probes[call].name)
			bpf_sampler_hook_allocator(bpf, allocators->probes[call].id,
						   (unsigned)call);
	}
	if (!is_probed) {
		allocators_free(allocators);
		return NULL;
	}
	allocators->call_ns = bpf_sampler_run_probed(bpf, time_calls);
	return allocators;
}

void allocators_free(struct allocators *allocators)
{
	for (size_t call = 0; call < HEAP_CALL_COUNT; call++)
		uprobe_remove(&allocators->probes[call]);
	g_hash_table_unref(allocators->files);
	g_free(allocators);
}

uint64_t allocators_call_ns(const struct allocators *allocators)
{
	return allocators->call_ns;
}
