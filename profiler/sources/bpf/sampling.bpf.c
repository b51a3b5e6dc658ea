/*
 * The BPF hooks that take snapshots. They unwind nothing. A section name that begins with "?" is
 * loaded only if the loader asks for it.
 */
#include "profiler/sources/bpf/snapshot.h"

/* Kernel frames to skip in a tracing hook: the BPF program, and the calls that dispatch to it. */
#define HOOK_FRAMES 3
/* In struct bpf_perf_event_data, sample_period follows the registers, of which ss is the last. */
#define EVENT_PERIOD_WORD (PT_COUNT + 1)

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct wait);
} waits SEC(".maps");

/* Whether a sample that found this CPU idle belongs to the next thread that runs on it. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} owed_samples SEC(".maps");

static __always_inline __u64 *owed_sample(void)
{
	__u32 index = 0;

	return bpf_map_lookup_elem(&owed_samples, &index);
}

/*
 * The scheduler charges a thread from when it is woken, but the idle task runs on for some
 * microseconds, or in a virtual machine for tens of them. Short bursts would get too few samples.
 */
static __always_inline void sample_idle(struct task_struct *idle)
{
	__u64 *is_owed = owed_sample();

	if (is_owed && settings.period_ns && !settings.counts_waiting &&
	    bpf_core_field_exists(idle->se.cfs_rq))
		*is_owed = BPF_CORE_READ(idle, se.cfs_rq, rq, nr_running) > 0;
}

SEC("?perf_event") int on_event(void *event)
{
	/*
	 * The context begins with the interrupted pt_regs. The low bits of CS are 0 in the kernel.
	 */
	bool was_in_kernel = !(((__u64 *)event)[PT_CS] & 3);
	struct task_struct *task = bpf_get_current_task_btf();

	if (!task->pid)
		sample_idle(task);
	else if (is_sampled(task))
		take_snapshot(event, CAUSE_EVENT,
			      settings.period_ns ? 0 : ((__u64 *)event)[EVENT_PERIOD_WORD],
			      was_in_kernel ? 0 : -1);
	return 0;
}

/* After a fork or an exec, what was learned for this pid no longer applies. */
static __always_inline void reset_plans(struct task_struct *leader, __u32 parent)
{
	__u32 pid = id_of(leader);

	bpf_map_delete_elem(&copy_plans, &pid);
	inherit_chain_plan(pid, parent);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	bool is_target;

	if (child->pid != child->tgid)
		return 0;
	is_target = is_tracked(parent);
	if (settings.filter == FILTER_PROCESSES)
		remember_verdict(child, is_target);
	if (is_target)
		reset_plans(child, process_of(parent));
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];

	if (counters.command_pid && id_of(task) == counters.command_pid) {
		counters.command_pid = 0;
		remember_verdict(task, true);
	}
	if (is_tracked(task))
		reset_plans(task, 0);
	return 0;
}

/*
 * Freeing a process's memory can take long, and samples in that time have no user stack. This
 * snapshot stands in for theirs. It needs Linux 6.16: earlier, the tracepoint fires after the
 * memory is gone.
 */
SEC("tp_btf/sched_process_exit") int on_exit(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (task->mm && is_sampled(task))
		take_snapshot(arguments, CAUSE_EXIT, 0, -1);
	return 0;
}

static __always_inline void begin_wait(struct task_struct *task, __u64 now)
{
	struct wait fresh = { now, 0, process_of(task) }, *wait;
	__u32 tid = id_of(task);

	if (task->__state & TASK_DEAD)
		bpf_map_delete_elem(&waits, &tid);
	else if ((wait = bpf_map_lookup_elem(&waits, &tid)))
		wait->since = now;
	else
		bpf_map_update_elem(&waits, &tid, &fresh, BPF_ANY);
}

/*
 * Adds the wait that has just ended to the thread's unsampled off-CPU time. Once that reaches a
 * sampling period, returns it as the weight of a snapshot. Otherwise returns 0.
 */
static __always_inline __u64 end_wait(struct task_struct *task, __u64 now)
{
	__u32 tid = id_of(task);
	struct wait *wait = bpf_map_lookup_elem(&waits, &tid);
	__u64 unsampled;

	/* Its switch-out was never seen. An older thread has been waiting since before we began. */
	if (!wait)
		return task->start_time < settings.start_time ? now - settings.start_time : 0;
	unsampled = wait->owed_ns + (wait->since ? now - wait->since : 0);
	wait->since = 0;
	wait->owed_ns = unsampled < settings.period_ns ? unsampled : 0;
	return unsampled - wait->owed_ns;
}

SEC("?tp_btf/sched_switch") int on_leave(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1];

	if (is_sampled(previous))
		begin_wait(previous, bpf_ktime_get_ns());
	return 0;
}

/*
 * Runs in the task that has just been switched in, whose stack is still as it was during the wait.
 * Only now is the wait's length known, which lets many short waits share one snapshot.
 */
static __always_inline int resume(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 wait_ns, *is_owed;

	if (settings.counts_waiting) {
		wait_ns = is_sampled(task) ? end_wait(task, bpf_ktime_get_ns()) : 0;
		if (wait_ns)
			take_snapshot(context, CAUSE_WAIT, wait_ns, HOOK_FRAMES);
	} else if ((is_owed = owed_sample()) && *is_owed) {
		*is_owed = false;
		if (task->pid && is_sampled(task))
			take_snapshot(context, CAUSE_WAKING, 0, HOOK_FRAMES);
	}
	return 0;
}

SEC("?tp_btf/sched_exit_tp") int on_resume(void *context)
{
	return resume(context);
}

/* For kernels before 6.15, which lack that tracepoint. */
SEC("?fentry/__perf_event_task_sched_in") int on_resume_old(void *context)
{
	return resume(context);
}
