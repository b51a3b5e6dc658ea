#include "profiler/sources/live/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/target/blocked.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"

/*
 * Threads can start while we attach, so /proc is scanned until nothing new appears. A thread whose
 * creator is already followed inherits its perf events, so a few scans are enough.
 */
#define MAX_SCANS 8

struct attachment {
	struct sampler *sampler;
	/* The processes that were asked for, then their descendants. */
	GArray *family;
	guint asked_count;
	/* The only threads to sample, or NULL for all. */
	GHashTable *tids;
	/* From a thread to its process. */
	GHashTable *followed;
};

static bool is_sampled(const struct attachment *attachment, int tid)
{
	return !attachment->tids || g_hash_table_contains(attachment->tids, GINT_TO_POINTER(tid));
}

static bool follow_new_threads(struct attachment *attachment, int pid, GError **error)
{
	g_autoptr(GArray) threads = list_threads(pid);

	for (guint i = 0; i < threads->len; i++) {
		int tid = g_array_index(threads, int, i);

		if (g_hash_table_insert(attachment->followed, GINT_TO_POINTER(tid),
					GINT_TO_POINTER(pid)) &&
		    !sampler_follow(attachment->sampler, pid, tid, is_sampled(attachment, tid),
				    error))
			return false;
	}
	return true;
}

static size_t count_threads(const GArray *pids)
{
	size_t count = 0;

	for (guint i = 0; i < pids->len; i++)
		count += status_field(g_array_index(pids, int, i), "Threads");
	return count;
}

static bool follow_all(struct attachment *attachment, GError **error)
{
	GArray *family = attachment->family;

	for (unsigned scan = 0, count_before = G_MAXUINT;
	     scan < MAX_SCANS && count_before != g_hash_table_size(attachment->followed); scan++) {
		count_before = g_hash_table_size(attachment->followed);
		if (!attachment->tids)
			add_descendants(family);

		for (guint i = 0; i < family->len; i++) {
			g_autoptr(GError) follow_error = NULL;

			if (follow_new_threads(attachment, g_array_index(family, int, i),
					       &follow_error))
				continue;
			if (i < attachment->asked_count)
				return fail(error, "%s", follow_error->message);
			if (scan == 0)
				say("leaving out a child: %s", follow_error->message);
		}
	}
	return true;
}

static void add_blocked(const struct attachment *attachment, uint64_t since,
			const struct event_sink *sink)
{
	g_autoptr(GArray) waiters = g_array_new(false, false, sizeof(struct waiter));
	GHashTableIter at;
	gpointer tid, pid;

	for (g_hash_table_iter_init(&at, attachment->followed);
	     g_hash_table_iter_next(&at, &tid, &pid);) {
		if (is_sampled(attachment, GPOINTER_TO_INT(tid)))
			g_array_append_val(waiters,
					   ((struct waiter){ GPOINTER_TO_INT(pid),
							     GPOINTER_TO_INT(tid), since }));
	}
	sampler_snapshot_blocked(attachment->sampler, waiters, sink);
}

static void describe_all(const GArray *pids, const struct event_sink *sink)
{
	GPtrArray *events = g_ptr_array_new();

	for (guint i = 0; i < pids->len; i++)
		describe_process(g_array_index(pids, int, i), events);
	event_sink_add_all(sink, events);
}

static bool attach(struct sampler *sampler, const GArray *pids, const GArray *tids,
		   const struct event_sink *sink, GError **error)
{
	g_autoptr(GArray) family = g_array_copy((GArray *)pids);
	g_autoptr(GHashTable) followed = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) wanted = tids ? g_hash_table_new(NULL, NULL) : NULL;
	struct attachment attachment = { sampler, family, pids->len, wanted, followed };
	uint64_t start = monotonic_ns();

	for (guint i = 0; tids && i < tids->len; i++)
		g_hash_table_add(wanted, GINT_TO_POINTER(g_array_index(tids, int, i)));
	if (!follow_all(&attachment, error))
		return false;
	if (!sink)
		return true;
	/* Read /proc only after the events are open, so that no mapping is missed in between. */
	describe_all(family, sink);
	if (sampler->sampling.counts_waiting)
		add_blocked(&attachment, start, sink);
	return true;
}

bool attach_prepare(struct sampler *sampler, const GArray *pids, GError **error)
{
	g_autoptr(GArray) family = g_array_copy((GArray *)pids);

	add_descendants(family);
	return sampler_probe_allocators(sampler, pids, error) &&
	       sampler_budget(sampler, count_threads(family), error);
}

bool attach_processes(struct sampler *sampler, const GArray *pids, const struct event_sink *sink,
		      GError **error)
{
	return attach(sampler, pids, NULL, sink, error);
}

bool attach_threads(struct sampler *sampler, const GArray *tids, const struct event_sink *sink,
		    GError **error)
{
	g_autoptr(GArray) pids = g_array_new(false, false, sizeof(int));
	g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i), pid = (int)status_field(tid, "Tgid");

		if (!pid && sink)
			return fail(error, "there is no thread %d. Find the id with `ps -eL`", tid);
		if (pid && g_hash_table_add(listed, GINT_TO_POINTER(pid)))
			g_array_append_val(pids, pid);
	}
	return (!sink || sampler_budget(sampler, count_threads(pids), error)) &&
	       attach(sampler, pids, tids, sink, error);
}

static GArray *list_cgroup_pids(char *cgroup)
{
	GArray *pids = g_array_new(false, false, sizeof(int));
	FTS *tree = fts_open((char *[]){ cgroup, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     NULL);

	for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
		g_autofree char *text = NULL;
		char *at;

		if (strcmp(entry->fts_name, "cgroup.procs") != 0 ||
		    !g_file_get_contents(entry->fts_path, &text, NULL, NULL))
			continue;
		for (at = text; g_ascii_isdigit(*at); at++)
			g_array_append_val(pids, (int){ (int)strtol(at, &at, 10) });
	}
	if (tree)
		fts_close(tree);
	return pids;
}

/* Accepts a directory, or a path as in /proc/PID/cgroup, which is relative to /sys/fs/cgroup. */
static char *find_cgroup(const char *given)
{
	g_autofree char *members = g_build_filename(given, "cgroup.procs", NULL);

	return g_file_test(members, G_FILE_TEST_EXISTS) || g_str_has_prefix(given, "/sys/")
		       ? g_strdup(given)
		       : g_build_filename("/sys/fs/cgroup", given, NULL);
}

bool attach_cpus(struct sampler *sampler, const char *cgroup, const struct event_sink *sink,
		 GError **error)
{
	g_autofree char *path = cgroup ? find_cgroup(cgroup) : NULL;
	int directory = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	g_autoptr(GArray) pids = NULL;

	if (path && directory < 0)
		return fail(error,
			    "cannot open the cgroup %s: %s. /proc/PID/cgroup names a process's",
			    path, g_strerror(errno));
	if (!sampler_follow_cpus(sampler, directory, error))
		return false;
	pids = path ? list_cgroup_pids(path) : list_processes();
	describe_all(pids, sink);
	return true;
}
