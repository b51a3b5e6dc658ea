/* For the BPF program: follows the calls of a probed allocator. */
#pragma once

#include "profiler/events/byte_sampling.h"
#include "profiler/sources/bpf/snapshot.h"

/* An allocator uses less stack than this. */
#define DEEPEST_NESTED_CALL 16384

struct heap_thread {
	struct byte_sampler sampler;
	/* The rest is about the call under way. This is 0 if there is none. */
	__u64 sp;
	/* The time of its sample, or 0. */
	__u64 sampled_at;
	/* Where posix_memalign leaves the address. */
	__u64 result_pointer;
	/* The sampled block that realloc was given, when that was, and whether it is to be freed.
	 */
	__u64 resized;
	__u64 resized_at;
	__u64 is_emptied;
};

struct block_key {
	__u64 pid;
	__u64 address;
};

/* By tid. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct heap_thread);
} heap_threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct block_key);
	__type(value, __u8);
} sampled_blocks SEC(".maps");

static __always_inline void remember_block(struct task_struct *task, __u64 address)
{
	struct block_key key = { process_of(task), address };
	__u8 nothing = 0;

	if (bpf_map_update_elem(&sampled_blocks, &key, &nothing, BPF_ANY))
		__sync_fetch_and_add(&counters.lost_frees, 1);
}

/* Returns whether it was a sampled one. */
static __always_inline bool forget_block(struct task_struct *task, __u64 address)
{
	struct block_key key = { process_of(task), address };

	return bpf_map_lookup_elem(&sampled_blocks, &key) &&
	       bpf_map_delete_elem(&sampled_blocks, &key) == 0;
}

static __always_inline void send_free(struct task_struct *task, __u64 address, __u64 time)
{
	struct block_message message = { head_for(task, MESSAGE_FREE), address };

	message.head.time = time;
	if (send(&message, sizeof(message), true))
		__sync_fetch_and_add(&counters.lost_frees, 1);
}

static __always_inline struct heap_thread *heap_thread_of(struct task_struct *task)
{
	struct heap_thread fresh = { 0 }, *thread;
	__u32 tid = id_of(task);

	if ((thread = bpf_map_lookup_elem(&heap_threads, &tid)))
		return thread;
	bpf_map_update_elem(&heap_threads, &tid, &fresh, BPF_ANY);
	return bpf_map_lookup_elem(&heap_threads, &tid);
}

static __always_inline __u64 requested_size(enum heap_call call, const __u64 *arguments)
{
	if (call == CALL_CALLOC)
		return arguments[0] * arguments[1];
	if (call == CALL_POSIX_MEMALIGN)
		return arguments[2];
	return call == CALL_REALLOC || call == CALL_MEMALIGN ? arguments[1] : arguments[0];
}

/* The snapshot is taken on entry, before the return probe has replaced the return address. */
static __always_inline void enter_allocator(__u64 *registers, struct task_struct *task,
					    enum heap_call call)
{
	const __u64 arguments[] = { registers[PT_ARGUMENT_1], registers[PT_ARGUMENT_2],
				    registers[PT_ARGUMENT_3] };
	__u64 size = requested_size(call, arguments), sp = registers[PT_SP];
	struct trigger trigger = { CAUSE_ALLOCATION, size };
	struct heap_thread *thread;

	__sync_fetch_and_add(&counters.probed_calls, 1);
	if (call == CALL_FREE) {
		if (forget_block(task, arguments[0]))
			send_free(task, arguments[0], bpf_ktime_get_ns());
		return;
	}
	thread = heap_thread_of(task);
	/* One of the allocator's functions has called another. */
	if (!thread || thread->sp - sp < DEEPEST_NESTED_CALL)
		return;
	thread->sp = call == CALL_NEW ? 0 : sp;
	thread->result_pointer = call == CALL_POSIX_MEMALIGN ? arguments[0] : 0;
	thread->resized =
		call == CALL_REALLOC && forget_block(task, arguments[0]) ? arguments[0] : 0;
	thread->resized_at = thread->resized ? bpf_ktime_get_ns() : 0;
	thread->is_emptied = !size;
	thread->sampled_at = 0;
	if (sampled_size(size) < settings.alloc_interval &&
	    !(trigger.hits = byte_sampler_take(&thread->sampler, sampled_size(size),
					       settings.alloc_interval, bpf_get_prandom_u32())))
		return;
	if (call == CALL_NEW) {
		trigger.cause = CAUSE_NEW;
		__sync_fetch_and_add(&counters.unfollowed_samples, 1);
	}
	thread->sampled_at = take_preemptible_snapshot(registers, trigger);
}

static __always_inline void leave_allocator(const __u64 *registers, struct task_struct *task)
{
	struct heap_thread *thread = heap_thread_of(task);
	__u64 address = registers[PT_RESULT];
	struct block_message message;

	if (!thread || !thread->sp || registers[PT_SP] < thread->sp + CALL_PUSH)
		return;
	thread->sp = 0;
	if (thread->result_pointer)
		address = (__u32)address ? 0 : read_word(thread->result_pointer);
	if (thread->resized && (address || thread->is_emptied))
		send_free(task, thread->resized, thread->resized_at);
	else if (thread->resized)
		remember_block(task, thread->resized);
	if (!thread->sampled_at)
		return;
	message = (struct block_message){ head_for(task, MESSAGE_PLACED), address,
					  thread->sampled_at };
	if (send(&message, sizeof(message), true))
		__sync_fetch_and_add(&counters.lost_samples, 1);
	else if (address)
		remember_block(task, address);
}
