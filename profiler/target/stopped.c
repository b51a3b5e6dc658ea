#include "profiler/target/stopped.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/target/proc.h"

#define CODE_SEGMENT_64 0x33
/* The kernel's own results of an interrupted system call, which it restarts. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516
/* A thread that runs on another CPU stops in less time than a sleep takes. */
#define SPIN_NS (15 * NS_PER_US)
#define LONGEST_SLEEP_US 1000

/*
 * A ptrace stop makes a few system calls fail with EINTR (see signal(7)). The result is changed to
 * -ERESTARTNOHAND, which has the kernel restart the call unless a signal handler runs. Returns
 * whether a call was interrupted.
 */
static bool restart_syscall_of(int tid G_GNUC_UNUSED, bool restarts_timed G_GNUC_UNUSED)
{
#ifdef __x86_64__
	struct user_regs_struct regs;
	long call, error;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &regs) != 0 || regs.cs != CODE_SEGMENT_64)
		return false;
	call = (long)regs.orig_rax;
	error = call < 0 ? 0 : (long)-regs.rax;
	/* close has freed the descriptor by then, and connect goes on by itself. */
	if (error == EINTR &&
	    ((restarts_timed && call != SYS_close && call != SYS_connect) ||
	     ((call == SYS_epoll_wait || call == SYS_epoll_pwait) && (int)regs.r10 < 0) ||
	     call == SYS_semop || (call == SYS_semtimedop && !regs.r10) ||
	     (call == SYS_rt_sigtimedwait && !regs.rdx)))
		ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax),
		       (long)-ERESTARTNOHAND);
	return error == EINTR || (error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK);
#else
	return false;
#endif
}

/*
 * Leaves the stop unreported, as reporting it would clear the signal that the thread gets if we
 * die. `si_pid` is 0 if it has not stopped or ended. False if we do not trace it.
 */
static bool peek(int tid, siginfo_t *ret)
{
	ret->si_pid = 0;
	return waitid(P_PID, (id_t)tid, ret, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* Or else it has stopped to take the signal `si_status`. */
static bool is_event_stop(const siginfo_t *stop)
{
	return stop->si_status >> 8;
}

static int wait_for_stop(int tid, uint64_t timeout_ns, siginfo_t *ret)
{
	uint64_t start = monotonic_ns(), waited;

	while (peek(tid, ret)) {
		if (ret->si_pid)
			return ret->si_code == CLD_TRAPPED ? 0 : ESRCH;
		if ((waited = monotonic_ns() - start) > timeout_ns)
			return ETIMEDOUT;
		if (waited > SPIN_NS)
			g_usleep(MIN(waited / NS_PER_US / 4, LONGEST_SLEEP_US));
	}
	return ESRCH;
}

int thread_stop(int tid, const struct stop_options *options, struct stopped_thread *ret)
{
	uint64_t words[MAX_THREAD_REGISTERS];
	struct iovec registers = { words, sizeof(words) };
	siginfo_t stop;
	int cause;

	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0 ||
	    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0)
		return errno;
	if ((cause = wait_for_stop(tid, options->timeout_ns, &stop)))
		return cause;
	*ret = (struct stopped_thread){ .state.tid = tid };
	/* An event stop with SIGTRAP is our interrupt. With another signal it is a group stop. */
	if (is_event_stop(&stop) && (stop.si_status & 0xff) == SIGTRAP)
		ret->was_waiting = restart_syscall_of(tid, options->restarts_timed_waits);
	return ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &registers) == 0 &&
			       thread_state_read(&ret->state, options->arch, (uint8_t *)words,
						 registers.iov_len)
		       ? 0
		       : ESRCH;
}

static bool is_our_child(int tid)
{
	return status_field(tid, "Tgid") == (uint64_t)tid &&
	       status_field(tid, "PPid") == (uint64_t)getpid();
}

bool thread_release(int tid)
{
	siginfo_t stop;

	if (!peek(tid, &stop))
		return true;
	if (!stop.si_pid)
		return status_field(tid, "TracerPid") != (uint64_t)gettid();
	if (stop.si_code == CLD_STOPPED)
		return true;
	if (stop.si_code == CLD_TRAPPED)
		return ptrace(PTRACE_DETACH, tid, NULL,
			      is_event_stop(&stop) ? 0L : (long)stop.si_status) == 0;
	/* Its parent hears of its end only once the tracer has. child.c reaps our own. */
	if (!is_our_child(tid))
		waitpid(tid, NULL, __WALL | WNOHANG);
	return true;
}
