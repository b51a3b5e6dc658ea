/*
 * The BPF hooks that take snapshots. They unwind nothing. A section name that begins with "?" is
 * loaded only if the loader asks for it.
 */
#include "profiler/sources/bpf/allocations.h"

/* Kernel frames to skip in a tracing hook: the BPF program, and the calls that dispatch to it. */
#define HOOK_FRAMES 3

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
	/* The context begins with the interrupted pt_regs. */
	bool was_in_kernel = PT_IS_IN_KERNEL((__u64 *)event);
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 cookie = bpf_get_attach_cookie(event);
	struct trigger trigger = { CAUSE_EVENT,
				   cookie >> EVENT_INDEX_BITS ? ((__u64 *)event)[EVENT_PERIOD_WORD]
							      : 0,
				   cookie & EVENT_INDEX_MASK };

	if (!task->pid && !cookie)
		sample_idle(task);
	else if (task->pid && is_sampled(task))
		take_snapshot(event, trigger, was_in_kernel ? 0 : -1);
	return 0;
}

/* Counts a hit of a tracepoint or a probe. Returns whether it is to be a sample. */
static __always_inline bool count_hit(void *context, struct trigger *trigger)
{
	__u64 cookie = bpf_get_attach_cookie(context),
	      *hits = &counters.hits[cookie & EVENT_INDEX_MASK];

	trigger->event_index = cookie & EVENT_INDEX_MASK;
	trigger->weight = cookie >> EVENT_INDEX_BITS;
	return is_sampled(bpf_get_current_task_btf()) &&
	       (trigger->weight == 1 || (__sync_fetch_and_add(hits, 1) + 1) % trigger->weight == 0);
}

SEC("?tracepoint") int on_tracepoint(void *context)
{
	struct trigger trigger = trigger_for(CAUSE_TRACEPOINT);

	if (count_hit(context, &trigger))
		take_snapshot(context, trigger, 0);
	/* 0 would hide the hit from every other user of the tracepoint. */
	return 1;
}

SEC("?uprobe") int on_probe(void *registers)
{
	struct trigger trigger = trigger_for(CAUSE_PROBE);

	if (count_hit(registers, &trigger))
		take_preemptible_snapshot(registers, trigger);
	return 0;
}

SEC("?uprobe") int on_allocator(void *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	enum heap_call call = bpf_get_attach_cookie(registers);

	if (!is_sampled(task))
		return 0;
	if (call == CALL_RETURN)
		leave_allocator(registers, task);
	else
		enter_allocator(registers, task, call);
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
		take_snapshot(arguments, trigger_for(CAUSE_EXIT), -1);
	return 0;
}

static __always_inline void begin_wait(struct task_struct *task, __u64 now, bool is_preempted)
{
	struct wait fresh = { now, { 0 }, process_of(task), is_preempted }, *wait;
	__u32 tid = id_of(task);

	if (task->__state & TASK_DEAD) {
		bpf_map_delete_elem(&waits, &tid);
	} else if ((wait = bpf_map_lookup_elem(&waits, &tid))) {
		wait->since = now;
		wait->is_preempted = is_preempted;
	} else {
		bpf_map_update_elem(&waits, &tid, &fresh, BPF_ANY);
	}
}

/*
 * Adds the wait that has just ended to the thread's unsampled time of its kind. Once that reaches a
 * sampling period, it becomes the trigger's weight.
 */
static __always_inline void end_wait(struct task_struct *task, __u64 now, struct trigger *trigger)
{
	__u32 tid = id_of(task);
	struct wait *wait = bpf_map_lookup_elem(&waits, &tid);
	__u64 unsampled, *owed;

	/* Its switch-out was never seen. An older thread has been waiting since before we began. */
	if (!wait) {
		trigger->weight =
			task->start_time < settings.start_time ? now - settings.start_time : 0;
		return;
	}
	owed = &wait->owed_ns[bounded(wait->is_preempted, 1)];
	unsampled = *owed + (wait->since ? now - wait->since : 0);
	wait->since = 0;
	*owed = unsampled < settings.period_ns ? unsampled : 0;
	trigger->weight = unsampled - *owed;
	trigger->was_preempted = (__u16)wait->is_preempted;
}

SEC("?tp_btf/sched_switch") int on_leave(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1];

	if (is_sampled(previous))
		begin_wait(previous, bpf_ktime_get_ns(), (bool)arguments[0] || !previous->__state);
	return 0;
}

/*
 * Runs in the task that has just been switched in, whose stack is still as it was during the wait.
 * Only now is the wait's length known, which lets many short waits share one snapshot.
 */
static __always_inline int resume(void *context, int hook_frames)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct trigger trigger = trigger_for(CAUSE_WAIT);
	__u64 *is_owed;

	if (settings.counts_waiting) {
		if (is_sampled(task))
			end_wait(task, bpf_ktime_get_ns(), &trigger);
		if (trigger.weight)
			take_snapshot(context, trigger, hook_frames);
	} else if ((is_owed = owed_sample()) && *is_owed) {
		*is_owed = false;
		if (task->pid && is_sampled(task))
			take_snapshot(context, trigger_for(CAUSE_WAKING), hook_frames);
	}
	return 0;
}

SEC("?tp_btf/sched_exit_tp") int on_resume(void *context)
{
	return resume(context, HOOK_FRAMES);
}

/* For kernels before 6.15, which lack that tracepoint. */
SEC("?fentry/__perf_event_task_sched_in") int on_resume_old(void *context)
{
	return resume(context, HOOK_FRAMES);
}

/* The same without fentry. */
SEC("?kprobe/__perf_event_task_sched_in") int on_resume_probed(void *context)
{
	return resume(context, 0);
}
