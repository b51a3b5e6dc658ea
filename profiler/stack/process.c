/*
 * `unspool stack PID`. Each thread gets the least intrusive method that gives a whole stack:
 *
 *  1. If it is blocked, it is read through /proc and never stopped.
 *  2. It is stopped with ptrace, only while its registers and stack are copied.
 *  3. If the walk needs more memory than that copy, it is stopped for the whole walk.
 */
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
#define STOP_TIMEOUT_NS NS_PER_SECOND

struct process_reader {
	struct dump *dump;
	int pid;
	/* The thread that is stopped, or 0. */
	int stopped;
	/* A signal that the stop intercepted, to be delivered on detach, or 0. */
	int signal;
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

/*
 * A ptrace stop makes a few system calls fail with EINTR (see signal(7)). One that has no timeout
 * can safely start over, so its result is changed to -ERESTARTNOHAND, which has the kernel restart
 * it unless a signal handler runs.
 */
static void restart_untimed_syscall(int tid __attribute__((unused)))
{
#ifdef __x86_64__
	const long restart_unless_handled = -514;
	struct user_regs_struct regs;
	long call;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &regs) != 0 || (long)regs.rax != -EINTR ||
	    regs.cs != CODE_SEGMENT_64)
		return;
	call = (long)regs.orig_rax;
	if (((call == SYS_epoll_wait || call == SYS_epoll_pwait) && (int)regs.r10 < 0) ||
	    call == SYS_semop || (call == SYS_semtimedop && !regs.r10) ||
	    (call == SYS_rt_sigtimedwait && !regs.rdx))
		ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax),
		       restart_unless_handled);
#endif
}

/* Returns 0 or an errno value. */
static int stop_thread(struct process_reader *reader, int tid, struct thread_state *state)
{
	uint64_t deadline = monotonic_ns() + STOP_TIMEOUT_NS, words[MAX_THREAD_REGISTERS];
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
	reader->stopped = tid;
	/* The high bits mark PTRACE_EVENT_STOP: our interrupt (SIGTRAP), or a group stop. */
	reader->signal = status >> 16 ? 0 : WSTOPSIG(status);
	if (!reader->signal && WSTOPSIG(status) == SIGTRAP)
		restart_untimed_syscall(tid);
	return ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &registers) == 0 &&
			       thread_state_read(state,
						 unspool_space_arch(dump_space(reader->dump)),
						 (uint8_t *)words, registers.iov_len)
		       ? 0
		       : ESRCH;
}

static void detach(struct process_reader *reader)
{
	if (reader->stopped)
		ptrace(PTRACE_DETACH, reader->stopped, NULL, (long)reader->signal);
	reader->stopped = 0;
}

/* With `stays_stopped`, the thread is held during the walk, which can then read any memory. */
static int walk_stopped(struct process_reader *reader, int tid, bool stays_stopped)
{
	struct thread_state state = { 0 };
	struct unspool_range range = { .bytes = reader->stack };
	int cause = stop_thread(reader, tid, &state);

	/* Include the red zone below the stack pointer, unless it is unreadable. */
	for (int below = RED_ZONE; !cause && !range.size && below >= 0; below -= RED_ZONE) {
		range.address = state.sp - (uint64_t)below;
		range.size = process_read(tid, range.address, reader->stack, COPIED_STACK);
	}
	if (!stays_stopped)
		detach(reader);
	reader->needs_more_memory = false;
	if (!cause)
		dump_walk(reader->dump, &(struct unspool_snapshot){
						dump_space(reader->dump), state.pc, state.registers,
						state.known_registers, &range, 1 });
	detach(reader);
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
	return dump_walk(reader->dump, &snapshot)->stop == UNSPOOL_STOP_WHOLE &&
	       !reader->needs_more_memory;
}

/* Returns 0 or an errno value. */
static int add_thread(struct process_reader *reader, int tid, struct event *blocked)
{
	int cause = 0;

	if (!blocked || !walk_blocked(reader, blocked)) {
		cause = walk_stopped(reader, tid, false);
		if (!cause && reader->needs_more_memory)
			cause = walk_stopped(reader, tid, true);
	}
	if (cause == ETIMEDOUT && blocked)
		walk_blocked(reader, blocked);
	if (!cause || (cause == ETIMEDOUT && blocked))
		dump_keep(reader->dump, tid);
	else if (cause == ETIMEDOUT)
		dump_keep_remark(reader->dump, tid, "the thread did not stop");
	return cause;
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
	snapshot_blocked(waiters, COPIED_STACK, blocked);
	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		bool is_blocked = next < blocked->len &&
				  ((struct event *)blocked->pdata[next])->tid == (uint32_t)tid;
		uint64_t state = 'Z', tracer;

		if (add_thread(reader, tid, is_blocked ? blocked->pdata[next++] : NULL) != EPERM ||
		    !stat_fields(tid, tid, STAT_STATE, 1, &state) || state == 'Z')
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
	return true;
}

bool print_process(int pid, const struct pipeline_options *options, GError **error)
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
		dump_print(reader->dump, options->naming.with_inlines);
	dump_free(reader->dump);
	return is_read;
}
