/*
 * `unspool stack PID`. Each thread gets the least intrusive method that gives a whole stack:
 *
 *  1. If it is blocked, it is read through /proc and never stopped.
 *  2. It is stopped with ptrace, only while its registers and stack are copied.
 *  3. If the walk needs more memory than that copy, it is stopped for the whole walk.
 */
#include <errno.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/base/files.h"
#include "profiler/events/snapshots.h"
#include "profiler/stack/sources.h"
#include "profiler/target/blocked.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"
#include "profiler/target/stopped.h"

#define COPIED_STACK (256 << 10)
#define RED_ZONE 128
#define SWITCHES "voluntary_ctxt_switches"
#define STOP_TIMEOUT_NS NS_PER_SECOND

struct process_reader {
	struct dump *dump;
	int pid;
	/* The thread that is stopped, or 0. */
	int stopped;
	/* A walk asked for memory while its thread was running. */
	bool needs_more_memory;
	uint8_t stack[COPIED_STACK];
};

static size_t read_stopped(void *context, uint64_t address, void *buffer, size_t size)
{
	struct process_reader *reader = context;

	reader->needs_more_memory |= !reader->stopped;
	return reader->stopped ? process_read(reader->stopped, address, buffer, size) : 0;
}

static void release(struct process_reader *reader, int tid)
{
	thread_release(tid);
	reader->stopped = 0;
}

/* With `stays_stopped`, the thread is held during the walk, which can then read any memory. */
static int walk_stopped(struct process_reader *reader, int tid, bool stays_stopped)
{
	struct stop_options options = { unspool_space_arch(dump_space(reader->dump)),
					STOP_TIMEOUT_NS };
	struct stopped_thread stopped = { 0 };
	const struct thread_state *state = &stopped.state;
	struct unspool_range range = { .bytes = reader->stack };
	int cause = thread_stop(tid, &options, &stopped);

	reader->stopped = cause ? 0 : tid;
	/* Include the red zone below the stack pointer, unless it is unreadable. */
	for (int below = RED_ZONE; !cause && !range.size && below >= 0; below -= RED_ZONE) {
		range.address = state->sp - (uint64_t)below;
		range.size = process_read(tid, range.address, reader->stack, COPIED_STACK);
	}
	if (!cause)
		dump_copy_chain(reader->dump, state,
				(struct memory_reader){ process_read_by_id, GINT_TO_POINTER(tid) });
	if (!stays_stopped)
		release(reader, tid);
	reader->needs_more_memory = false;
	if (!cause)
		dump_walk(reader->dump,
			  &(struct unspool_snapshot){ dump_space(reader->dump), state->pc,
						      state->registers, state->known_registers,
						      &range, 1 });
	release(reader, tid);
	return cause;
}

/*
 * Unwinds a blocked thread without stopping it, as a stop makes some system calls fail with EINTR.
 * Returns whether that gave a whole stack.
 */
static bool walk_blocked(struct process_reader *reader, struct event *event)
{
	const struct unspool_space *space = dump_space(reader->dump);
	struct unspool_snapshot snapshot;
	struct unspool_range range;

	if (unspool_space_arch(space) == unspool_arch_find(NARROW_ARCH))
		sample_narrow(&event->sample);
	snapshot = event_snapshot(event, space, &range);
	reader->needs_more_memory = false;
	dump_use_chain(reader->dump, event);
	return dump_walk(reader->dump, &snapshot)->stop == UNSPOOL_STOP_WHOLE &&
	       !reader->needs_more_memory;
}

/* Returns 0 or an errno value. */
static int add_thread(struct process_reader *reader, int tid, struct event *blocked)
{
	int cause;

	if (blocked && walk_blocked(reader, blocked)) {
		if (dump_keep(reader->dump, tid))
			return 0;
		dump_drop_last(reader->dump);
	}
	cause = walk_stopped(reader, tid, false);
	if (!cause && reader->needs_more_memory)
		cause = walk_stopped(reader, tid, true);
	if (cause == ETIMEDOUT && blocked)
		walk_blocked(reader, blocked);
	if (!cause || (cause == ETIMEDOUT && blocked))
		dump_keep(reader->dump, tid);
	else if (cause == ETIMEDOUT)
		dump_keep_remark(reader->dump, tid, "the thread did not stop");
	return cause;
}

static struct mutex_wait read_wait(const struct process_reader *reader, int tid)
{
	return mutex_wait_read((struct memory_reader){ process_read_by_id, GINT_TO_POINTER(tid) },
			       unspool_space_arch(dump_space(reader->dump)), blocked_argument(tid));
}

/*
 * The threads are read one after another, and mutexes change hands meanwhile. Waits that last
 * through all three passes held at one moment, so a cycle among them is a true deadlock.
 */
static void add_waits(const struct process_reader *reader, const GArray *tids)
{
	g_autofree uint64_t *switches = g_new0(uint64_t, tids->len);
	g_autofree struct mutex_wait *waits = g_new0(struct mutex_wait, tids->len);

	for (guint i = 0; i < tids->len; i++)
		switches[i] = status_field(g_array_index(tids, int, i), SWITCHES);
	for (guint i = 0; i < tids->len; i++)
		waits[i] = read_wait(reader, g_array_index(tids, int, i));
	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);

		if (waits[i].owner && blocked_argument(tid) == waits[i].mutex &&
		    status_field(tid, SWITCHES) == switches[i])
			dump_set_wait(reader->dump, tid, waits[i]);
	}
}

static bool add_threads(struct process_reader *reader, GError **error)
{
	g_autoptr(GArray) tids = list_threads(reader->pid),
			  waiters = g_array_new(false, false, sizeof(struct waiter));
	g_autoptr(GPtrArray) blocked = g_ptr_array_new_with_free_func(event_free);
	guint next = 0;

	for (guint i = 0; i < tids->len; i++)
		g_array_append_val(waiters,
				   ((struct waiter){ reader->pid, g_array_index(tids, int, i) }));
	snapshot_blocked(waiters, COPIED_STACK, dump_extend, reader->dump, blocked);
	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		bool is_blocked = next < blocked->len &&
				  ((struct event *)blocked->pdata[next])->tid == (uint32_t)tid;
		uint64_t tracer;

		if (add_thread(reader, tid, is_blocked ? blocked->pdata[next++] : NULL) != EPERM ||
		    !thread_is_alive(tid))
			continue;
		tracer = status_field(tid, "TracerPid");
		if (tracer)
			return fail(error,
				    "process %d is being traced by process %d. Detach that first",
				    reader->pid, (int)tracer);
		return fail(error,
			    "no permission to stop process %d. Run as root, or as its user with "
			    "`sudo sysctl kernel.yama.ptrace_scope=0`",
			    reader->pid);
	}
	add_waits(reader, tids);
	return true;
}

bool print_process(int pid, const struct pipeline_options *options,
		   const struct listing_style *style, GError **error)
{
	g_autofree struct process_reader *reader = g_new0(struct process_reader, 1);
	g_autoptr(GPtrArray) events = g_ptr_array_new();
	bool is_read;

	if (!proc_prepare(error) || !process_check(pid, error))
		return false;
	reader->pid = pid;
	reader->dump = dump_new(options, pid, read_stopped, reader);
	describe_process(pid, events);
	for (guint i = 0; i < events->len; i++)
		dump_apply(reader->dump, events->pdata[i]);
	is_read = add_threads(reader, error);
	if (is_read)
		dump_print(reader->dump, style);
	dump_free(reader->dump);
	return is_read;
}
