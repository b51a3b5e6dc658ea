/*
 * For the BPF programs: decides which tasks are being profiled. Every hook checks here before it
 * sends anything, so that other processes' memory never leaves the kernel.
 */
#pragma once

#include "profiler/bpf/kernel.h"
#include "profiler/bpf/shared.h"

/* Bit 0 of an entry in `verdicts`. */
#define IS_TARGET 1

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings;
struct counters counters;

/* The processes and threads that the loader has attached to: an enum mark for each id. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_IDS / IDS_PER_WORD);
	__type(key, __u32);
	__type(value, __u64);
} attached_ids SEC(".maps");

/*
 * A 16-bit entry for each process id. Bit 0 says whether the process is a target, as decided at its
 * fork or exec. The other bits are a hash of its start time, so that a process that reuses the id
 * does not inherit the verdict.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u16[VERDICTS_PER_WORD]);
} verdicts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} first_ring SEC(".maps");

/* The rings after the first, which the loader creates. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, PIECE_SIZE);
		});
} more_rings SEC(".maps");

static __always_inline long send_to(void *ring, void *message, __u64 size, bool may_wake)
{
	bool wakes = may_wake && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > settings.wake_at;

	return bpf_ringbuf_output(ring, message, size,
				  wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* Writes to this CPU's ring. Returns 0, or an error if that is full. */
static __always_inline long send(void *message, __u64 size, bool may_wake)
{
	__u32 index;
	void *ring = NULL;

	if (settings.ring_count > 1) {
		index = bpf_get_smp_processor_id() / CPUS_PER_RING % settings.ring_count - 1;
		ring = bpf_map_lookup_elem(&more_rings, &index);
	}
	return ring ? send_to(ring, message, size, may_wake)
		    : send_to(&first_ring, message, size, may_wake);
}

/* The task's thread id in the profiler's pid namespace. 0 for a task outside it. */
static __u32 id_of(struct task_struct *task)
{
	struct pid *pid;
	unsigned level;

	if (settings.pid_namespace == FIRST_PID_NAMESPACE)
		return BPF_CORE_READ(task, pid);
	pid = BPF_CORE_READ(task, thread_pid);
	level = BPF_CORE_READ(pid, level);
	for (unsigned i = 1; i <= level && i <= MAX_PID_LEVEL; i++) {
		struct upid *number = (void *)pid->numbers + i * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __u32 process_of(struct task_struct *task)
{
	return id_of(BPF_CORE_READ(task, group_leader));
}

/* Ids are reused, so a mark does not apply to a task that started after the last was set. */
static __always_inline bool has_mark(struct task_struct *task, __u32 id, __u64 mark)
{
	__u32 index = id / IDS_PER_WORD;
	__u64 *word = bpf_map_lookup_elem(&attached_ids, &index);

	return id && word && (*word & mark << id % IDS_PER_WORD * 2) &&
	       BPF_CORE_READ(task, start_time) <= counters.marked_at;
}

static __always_inline __u16 *verdict_slot(__u32 id)
{
	__u32 index = id / VERDICTS_PER_WORD;
	__u16 *word = bpf_map_lookup_elem(&verdicts, &index);

	if (!word)
		return NULL;
	/* Without this, the compiler adds before the NULL check, which the verifier rejects. */
	asm volatile("" : "+r"(word));
	return id ? word + id % VERDICTS_PER_WORD : NULL;
}

static __always_inline __u16 start_time_hash(struct task_struct *leader)
{
	return (BPF_CORE_READ(leader, start_time) * 0x9e3779b97f4a7c15 >> 48) & ~IS_TARGET;
}

static __always_inline void remember_verdict(struct task_struct *leader, bool is_target)
{
	__u16 *slot = verdict_slot(id_of(leader));

	if (slot)
		*slot = start_time_hash(leader) | (is_target ? IS_TARGET : 0);
}

/* VERDICT_UNKNOWN: the process started after the attach, but its fork was not seen. */
enum verdict { VERDICT_NOT_TARGET, VERDICT_TARGET, VERDICT_UNKNOWN };

static __noinline enum verdict look_up_verdict(struct task_struct *leader)
{
	__u32 id = id_of(leader);
	__u16 *slot = verdict_slot(id);

	if (has_mark(leader, id, MARK_PROCESS))
		return VERDICT_TARGET;
	if (slot && (*slot & ~IS_TARGET) == start_time_hash(leader))
		return *slot & IS_TARGET ? VERDICT_TARGET : VERDICT_NOT_TARGET;
	return id && settings.filter == FILTER_PROCESSES &&
			       BPF_CORE_READ(leader, start_time) > counters.marked_at
		       ? VERDICT_UNKNOWN
		       : VERDICT_NOT_TARGET;
}

/*
 * Whether the task's process is a target. The kernel skips a BPF program while another task is
 * preempted inside it, so the fork hook can miss a process. Such a process is a target if its
 * parent is.
 */
static __noinline bool is_tracked(struct task_struct *task)
{
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	enum verdict verdict =
		settings.filter == FILTER_NONE ? VERDICT_TARGET : look_up_verdict(leader);

	if (verdict == VERDICT_UNKNOWN &&
	    look_up_verdict(BPF_CORE_READ(leader, real_parent, group_leader)) == VERDICT_TARGET) {
		remember_verdict(leader, true);
		return true;
	}
	return verdict == VERDICT_TARGET;
}

/* With -t, a whole process is tracked for its mappings, but only some threads are sampled. */
static __always_inline bool is_sampled(struct task_struct *task)
{
	if (counters.is_stopped)
		return false;
	return settings.filter == FILTER_THREADS ? has_mark(task, id_of(task), MARK_THREAD)
						 : is_tracked(task);
}

static __always_inline struct message_head head_for(struct task_struct *task,
						    enum message_kind kind)
{
	return (struct message_head){ .time = bpf_ktime_get_ns(),
				      .pid = process_of(task),
				      .tid = id_of(task),
				      .cpu = bpf_get_smp_processor_id(),
				      .kind = kind };
}
