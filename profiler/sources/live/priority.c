#include "profiler/sources/live/priority.h"

#include <linux/sched.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROMPT_NICE (-10)
#define PROMPT_SLICE_NS 100000
#define DEFAULT_SLICE 0

static void set_schedule(int nice, uint64_t slice_ns)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t slice_ns, deadline, period;
	} attr = { .size = sizeof(attr), .flags = SCHED_FLAG_RESET_ON_FORK, .slice_ns = slice_ns };

	/* The slice needs no privilege, so a refused nice value must not fail the same call. */
	setpriority(PRIO_PROCESS, 0, nice);
	attr.nice = getpriority(PRIO_PROCESS, 0);
	syscall(SYS_sched_setattr, 0, &attr, 0);
}

void priority_raise(void)
{
	int nice = getpriority(PRIO_PROCESS, 0);

	set_schedule(nice < PROMPT_NICE ? nice : PROMPT_NICE, PROMPT_SLICE_NS);
}

void priority_reset(void)
{
	set_schedule(0, DEFAULT_SLICE);
}
