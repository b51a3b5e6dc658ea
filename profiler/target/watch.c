#include "profiler/target/watch.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "profiler/target/proc.h"

struct watched_process watch_process(int pid)
{
	struct watched_process process = { pid, (int)syscall(SYS_pidfd_open, pid, 0) };

	stat_fields(pid, 0, STAT_START_TIME, 1, &process.start_ticks);
	return process;
}

bool watched_has_ended(const struct watched_process *process, bool was_readable)
{
	uint64_t fields[STAT_START_TIME - STAT_STATE + 1];

	if (process->fd >= 0)
		return was_readable;
	/* A first thread that has exited is a zombie for as long as the others run. */
	return !stat_fields(process->pid, 0, STAT_STATE, G_N_ELEMENTS(fields), fields) ||
	       fields[STAT_START_TIME - STAT_STATE] != process->start_ticks ||
	       (fields[0] == 'Z' && fields[STAT_THREADS - STAT_STATE] <= 1);
}

void watched_close(struct watched_process *process)
{
	if (process->fd >= 0)
		close(process->fd);
}
