#include "report/tables/wait_causes.h"

#include <string.h>

#include "report/model/values.h"

/*
 * What a thread waits for, by parts of the names of the kernel's and the libraries' functions that
 * it is in. The first row that matches any of them decides.
 */
static const struct {
	const char *cause;
	const char *parts[24];
} causes[] = {
	{ VALUE_PREEMPTED,
	  { "preempt_schedule", "exit_to_user_mode", "_cond_resched", "sched_yield" } },
	{ "child",
	  { "do_wait", "wait4", "waitid", "waitpid", "vfork", "pthread_join", "pthread_clockjoin",
	    "pthread_timedjoin", "Thread.join", "ProcessImpl.waitFor", "UNIXProcess.waitFor" } },
	{ "timer", { "nanosleep", "Thread.sleep", "usleep" } },
	/* These runtimes build their locks on condition variables. */
	{ "lock",
	  { "ObjectMonitor::enter", "ObjectSynchronizer::enter", "Lock.lock", "take_gil" } },
	{ "condition",
	  { "pthread_cond_", "Condvar", "condition_variable", "Object.wait", "Condition.wait" } },
	{ "lock",
	  { "futex", "pthread_mutex_", "pthread_rwlock_", "pthread_barrier_", "sem_wait",
	    "sem_timedwait", "sem_clockwait", "lll_lock", "flock", "fcntl", "semtimedop",
	    "rwsem_down", "mutex_lock", "Mutex" } },
	{ "signal", { "sigsuspend", "sigtimedwait", "sigwait", "pause", "get_signal" } },
	{ "I/O",
	  { "io_schedule", "poll", "epoll", "select", "read", "write", "recv", "send", "accept",
	    "connect", "sync", "open", "splice", "io_uring", "io_getevents", "page_fault" } },
};

size_t wait_cause_refine(size_t cause, const char *function)
{
	for (size_t row = 0; row < MIN(cause, G_N_ELEMENTS(causes)); row++) {
		for (const char *const *part = causes[row].parts; *part; part++) {
			const char *found = strstr(function, *part);

			/* A short part has to begin a word: "read" must not match in "thread". */
			if (found && (found == function || !g_ascii_islower(found[-1]) ||
				      strlen(*part) > strlen("select")))
				return row;
		}
	}
	return cause;
}

const char *wait_cause_name(size_t cause)
{
	return cause == UNKNOWN_CAUSE ? VALUE_WAITING : causes[cause].cause;
}
