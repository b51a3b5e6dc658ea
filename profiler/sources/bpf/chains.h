/* For the BPF program: copies the chain of the current thread, if its process has an interpreter.
 */
#pragma once

#include "profiler/runtimes/php/capture.h"
#include "profiler/runtimes/python/capture.h"
#include "profiler/runtimes/ruby/capture.h"

#define MAX_INTERPRETERS 8192

/* By pid. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_INTERPRETERS);
	__type(key, __u32);
	__type(value, struct chain_plan);
} chain_plans SEC(".maps");

/* By tid: see `remembered` in struct chain_copier. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u64);
} thread_notes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, BUFFER_COUNT);
	__type(key, __u32);
	__type(value, struct chain_copier);
} chain_copiers SEC(".maps");

/* Sets the sample's `chain_root`. Returns whether the ring was full. */
VERIFIED_ONCE int copy_chain(struct sample_message *sample)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct chain_plan *plan;
	struct chain_copier *copier;
	const __u64 *note;
	__u64 remembered;
	__u32 pid, tid, buffer;

	if (!sample)
		return 0;
	pid = sample->head.pid;
	buffer = sample->head.buffer;
	plan = bpf_map_lookup_elem(&chain_plans, &pid);
	if (!plan || !(copier = bpf_map_lookup_elem(&chain_copiers, &buffer)))
		return 0;
	bpf_probe_read_kernel(&copier->plan, sizeof(*plan), plan);
	bpf_probe_read_kernel(copier->registers, sizeof(copier->registers), sample->registers);
	copier->thread_pointer = thread_pointer_of(task);
	tid = sample->head.tid;
	note = bpf_map_lookup_elem(&thread_notes, &tid);
	copier->remembered = remembered = note ? *note : 0;
	copier->head = sample->head;
	copier->head.kind = MESSAGE_OBJECTS;
	copier->root = copier->used = copier->sent = copier->is_lost = 0;
	if (copier->plan.kind == INTERPRETER_PYTHON)
		python_capture(copier);
	else if (copier->plan.kind == INTERPRETER_PHP)
		php_capture(copier);
	else if (copier->plan.kind == INTERPRETER_RUBY)
		ruby_capture(copier);
	send_objects(copier);
	plan->learned = copier->plan.learned;
	if (copier->remembered != remembered) {
		remembered = copier->remembered;
		bpf_map_update_elem(&thread_notes, &tid, &remembered, BPF_ANY);
	}
	sample->chain_root = copier->root;
	return copier->is_lost;
}

/* A new process gets its parent's plan. `parent` is 0 for one that has begun another program. */
static __always_inline void inherit_chain_plan(__u32 pid, __u32 parent)
{
	const struct chain_plan *plan = bpf_map_lookup_elem(&chain_plans, &parent);

	if (plan)
		bpf_map_update_elem(&chain_plans, &pid, plan, BPF_ANY);
	else
		bpf_map_delete_elem(&chain_plans, &pid);
}
