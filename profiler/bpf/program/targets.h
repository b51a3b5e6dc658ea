/* Which tasks are ours to look at. Every hook asks here before it sends anything. */
#pragma once

#include "profiler/bpf/program/kernel.h"
#include "profiler/bpf/shared.h"

const volatile struct settings settings;
struct counters counters;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_IDS / IDS_PER_WORD);
	__type(key, __u32);
	__type(value, __u64);
} marks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* As the profiler sees it. 0 for a task outside its namespace. */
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

static __always_inline __u64 *word_of(__u32 id)
{
	__u32 index = id / IDS_PER_WORD;

	return bpf_map_lookup_elem(&marks, &index);
}

static __always_inline bool has_mark(__u32 id, __u64 mark)
{
	__u64 *word = word_of(id);

	return id && word && (*word & mark << id % IDS_PER_WORD * 2);
}

static __always_inline void set_marks(__u32 id, __u64 wanted)
{
	__u64 *word = word_of(id);

	if (!word)
		return;
	__sync_fetch_and_and(word, ~((__u64)(MARK_PROCESS | MARK_THREAD) << id % IDS_PER_WORD * 2));
	__sync_fetch_and_or(word, wanted << id % IDS_PER_WORD * 2);
}

static bool is_tracked(struct task_struct *task)
{
	return settings.filter == FILTER_NONE || has_mark(process_of(task), MARK_PROCESS);
}

static bool is_sampled(struct task_struct *task)
{
	return settings.filter == FILTER_THREADS ? has_mark(id_of(task), MARK_THREAD)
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
