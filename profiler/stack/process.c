/* The stacks of a live process. A thread is stopped only if it must be, and only to be copied. */
#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/base/files.h"
#include "profiler/events/snapshots.h"
#include "profiler/stack/sources.h"
#include "profiler/target/blocked.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"

#define COPIED_STACK (256 << 10)
#define RED_ZONE 128
#define CODE_SEGMENT_64 0x33
#define LONGEST_WAIT_NS NS_PER_SECOND

struct inspection {
	struct dump *dump;
	int pid;
	/* The thread that is stopped, or 0. */
	int stopped;
	/* A signal that it was about to take. */
	int signal;
	/* A walk asked for memory while its thread was running. */
	bool wanted_more;
	uint8_t stack[COPIED_STACK];
};

static size_t read_stopped(void *context, uint64_t address, void *buffer, size_t size)
{
	struct inspection *inspection = context;

	inspection->wanted_more |= !inspection->stopped;
	return inspection->stopped ? process_read(inspection->stopped, address, buffer, size) : 0;
}

/* A stop makes a few calls fail with EINTR. Those that wait without a limit can be made again. */
static void restart_endless_call(int tid __attribute__((unused)))
{
#ifdef __x86_64__
	const long restart_unless_handled = -514;
	struct user_regs_struct now;
	long call;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &now) != 0 || (long)now.rax != -EINTR ||
	    now.cs != CODE_SEGMENT_64)
		return;
	call = (long)now.orig_rax;
	if (((call == SYS_epoll_wait || call == SYS_epoll_pwait) && (int)now.r10 < 0) ||
	    call == SYS_semop || (call == SYS_semtimedop && !now.r10) ||
	    (call == SYS_rt_sigtimedwait && !now.rdx))
		ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax),
		       restart_unless_handled);
#endif
}

/* Returns 0 or an errno value. */
static int stop(struct inspection *inspection, int tid, struct thread_state *state)
{
	uint64_t deadline = monotonic_ns() + LONGEST_WAIT_NS, words[MAX_THREAD_REGISTERS];
	struct iovec registers = { words, sizeof(words) };
	int status = 0;

	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0 ||
	    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0)
		return errno;
	for (unsigned tries = 0; waitpid(tid, &status, __WALL | WNOHANG) == 0; tries++) {
		if (monotonic_ns() > deadline)
			return ETIMEDOUT;
		g_usleep(MIN(tries, 1000));
	}
	if (!WIFSTOPPED(status))
		return ESRCH;
	inspection->stopped = tid;
	inspection->signal = status >> 16 ? 0 : WSTOPSIG(status);
	if (!inspection->signal && WSTOPSIG(status) == SIGTRAP)
		restart_endless_call(tid);
	return ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &registers) == 0 &&
			       thread_state_read(state,
						 unspool_space_arch(dump_space(inspection->dump)),
						 (uint8_t *)words, registers.iov_len)
		       ? 0
		       : ESRCH;
}

static void let_go(struct inspection *inspection)
{
	if (inspection->stopped)
		ptrace(PTRACE_DETACH, inspection->stopped, NULL, (long)inspection->signal);
	inspection->stopped = 0;
}

/* If it `stays`, the thread is stopped for the walk too, which can then read any memory. */
static int walk_stopped(struct inspection *inspection, int tid, bool stays)
{
	struct thread_state state = { 0 };
	struct unspool_range range = { .bytes = inspection->stack };
	int cause = stop(inspection, tid, &state);

	for (int below = RED_ZONE; !cause && !range.size && below >= 0; below -= RED_ZONE) {
		range.address = state.sp - (uint64_t)below;
		range.size = process_read(tid, range.address, inspection->stack, COPIED_STACK);
	}
	if (!stays)
		let_go(inspection);
	inspection->wanted_more = false;
	if (!cause)
		dump_walk(inspection->dump,
			  &(struct unspool_snapshot){ dump_space(inspection->dump), state.pc,
						      state.registers, state.known_registers,
						      &range, 1 });
	let_go(inspection);
	return cause;
}

/* A stop would make some system calls fail with EINTR. */
static bool walk_blocked(struct inspection *inspection, struct event *event)
{
	const struct unspool_space *space = dump_space(inspection->dump);
	struct unspool_snapshot snapshot;
	struct unspool_range range;

	if (unspool_space_arch(space) == unspool_arch_find(NARROW_ARCH))
		sample_narrow(&event->sample);
	snapshot = event_snapshot(event, space, &range);
	inspection->wanted_more = false;
	return dump_walk(inspection->dump, &snapshot)->stop == UNSPOOL_STOP_WHOLE &&
	       !inspection->wanted_more;
}

/* Returns 0 or an errno value. */
static int add_thread(struct inspection *inspection, int tid, struct event *blocked)
{
	int cause = 0;

	if (!blocked || !walk_blocked(inspection, blocked)) {
		cause = walk_stopped(inspection, tid, false);
		if (!cause && inspection->wanted_more)
			cause = walk_stopped(inspection, tid, true);
	}
	if (cause == ETIMEDOUT && blocked)
		walk_blocked(inspection, blocked);
	if (!cause || (cause == ETIMEDOUT && blocked))
		dump_keep(inspection->dump, tid);
	else if (cause == ETIMEDOUT)
		dump_keep_remark(inspection->dump, tid, "the thread did not stop");
	return cause;
}

static bool add_threads(struct inspection *inspection, GError **error)
{
	g_autoptr(GArray) tids = list_threads(inspection->pid),
			  waiters = g_array_new(false, false, sizeof(struct waiter));
	g_autoptr(GPtrArray) blocked = g_ptr_array_new_with_free_func(g_free);
	guint next = 0;

	for (guint i = 0; i < tids->len; i++)
		g_array_append_val(
			waiters, ((struct waiter){ inspection->pid, g_array_index(tids, int, i) }));
	snapshot_blocked(waiters, COPIED_STACK, blocked);
	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		bool is_blocked = next < blocked->len &&
				  ((struct event *)blocked->pdata[next])->tid == (uint32_t)tid;
		uint64_t state = 'Z', tracer;

		if (add_thread(inspection, tid, is_blocked ? blocked->pdata[next++] : NULL) !=
			    EPERM ||
		    !stat_fields(tid, tid, STAT_STATE, 1, &state) || state == 'Z')
			continue;
		tracer = status_field(tid, "TracerPid");
		if (tracer)
			return fail(error,
				    "process %d is being traced by process %d. Detach that first",
				    inspection->pid, (int)tracer);
		return fail(error,
			    "no permission to stop process %d. Run as root, or as its user with "
			    "`sudo sysctl kernel.yama.ptrace_scope=0`",
			    inspection->pid);
	}
	return true;
}

bool print_process(int pid, const struct pipeline_options *options, GError **error)
{
	g_autofree struct inspection *inspection = g_new0(struct inspection, 1);
	g_autoptr(GPtrArray) events = g_ptr_array_new();
	bool is_read;

	if (!process_check(pid, error))
		return false;
	inspection->pid = pid;
	inspection->dump = dump_new(options, pid, read_stopped, inspection);
	describe_process(pid, events);
	for (guint i = 0; i < events->len; i++)
		dump_apply(inspection->dump, events->pdata[i]);
	is_read = add_threads(inspection, error);
	if (is_read)
		dump_print(inspection->dump, options->naming.with_inlines);
	dump_free(inspection->dump);
	return is_read;
}
