/*
 * For the BPF program and the preloaded library: sends the objects of an interpreter's chain, in
 * the format of events/chain_copy.h. It only copies. User space follows the same pointers again,
 * and checks them.
 */
#pragma once

#ifdef __bpf__
#include "profiler/bpf/copier.h"
#else
#include "profiler/bpf/native.h"
#endif
#include "profiler/events/chain_copy.h"

/* The buffer is sent when it might have no room for one more object. */
#define CHAIN_BUFFER_SIZE (4 * MAX_OBJECT_SIZE)
#define SEEN_BITS 9
#define GOLDEN_RATIO 0x9e3779b97f4a7c15

struct chain_copier {
	struct chain_plan plan;
	__u64 thread_pointer;
	__u64 registers[PT_COUNT];
	/* 0 at first. What is left here is found again at the same thread's next sample. */
	__u64 remembered;
	/* Where the chain starts, or 0. */
	__u64 root;
	/* The state of the loop under way. The verifier is quicker if that is not on the stack. */
	__u64 at;
	__u64 outer;

	__u64 seen[1 << SEEN_BITS];
	__u32 used;
	__u32 sent;
	/* Where the bytes of the latest object begin. */
	__u32 latest;
	bool is_lost;
	struct message_head head;
	/* The verifier's bounds need the second part. */
	__u8 bytes[CHAIN_BUFFER_SIZE + MAX_OBJECT_SIZE + 16];
};

VERIFIED_ONCE int send_objects(struct chain_copier *copier)
{
	if (!copier || !copier->used)
		return 0;
	if (send(&copier->head, sizeof(copier->head) + bounded(copier->used, CHAIN_BUFFER_SIZE - 1),
		 false))
		copier->is_lost = true;
	copier->sent += copier->used;
	copier->used = 0;
	return 0;
}

/* Copies one object. Returns 0 if it is not resident, or the copy is full. */
VERIFIED_ONCE int take(struct chain_copier *copier, __u64 address, __u64 size)
{
	__u8 *out;

	if (!copier || !size || address < LOWEST_POINTER || address >= HIGHEST_POINTER)
		return 0;
	if (copier->used >= CHAIN_BUFFER_SIZE - PADDED_OBJECT_SIZE(MAX_OBJECT_SIZE))
		send_objects(copier);
	if (copier->is_lost || copier->sent >= MAX_CHAIN_BYTES)
		return 0;
	size = bounded((size < MAX_OBJECT_SIZE ? size : MAX_OBJECT_SIZE) - 1, MAX_OBJECT_SIZE - 1) +
	       1;
	out = copier->bytes + bounded(copier->used, CHAIN_BUFFER_SIZE - 8);
	if (bpf_probe_read_user(out + 8, size, (void *)address) != 0)
		return 0;
	*(__u64 *)out = address | size << OBJECT_SIZE_SHIFT;
	copier->latest = copier->used + 8;
	copier->used += PADDED_OBJECT_SIZE(size);
	return 1;
}

static __always_inline __u64 *seen_slot(struct chain_copier *copier, __u64 address)
{
	return &copier->seen[bounded(address * GOLDEN_RATIO >> (64 - SEEN_BITS),
				     (1 << SEEN_BITS) - 1)];
}

/* Mixing in the time spares clearing the table for each sample. */
static __always_inline __u64 seen_key(const struct chain_copier *copier, __u64 address)
{
	return address + copier->head.time * GOLDEN_RATIO;
}

/* By this sample. It can forget, and an object is then copied twice. */
static __always_inline bool was_seen(struct chain_copier *copier, __u64 address)
{
	return *seen_slot(copier, address) == seen_key(copier, address);
}

static __always_inline void set_seen(struct chain_copier *copier, __u64 address)
{
	*seen_slot(copier, address) = seen_key(copier, address);
}

static __always_inline bool is_new(struct chain_copier *copier, __u64 address)
{
	if (was_seen(copier, address))
		return false;
	set_seen(copier, address);
	return true;
}

static __always_inline const void *taken_at(const struct chain_copier *copier, __u32 offset)
{
	return copier->bytes + bounded(copier->latest + offset, CHAIN_BUFFER_SIZE - 1);
}

/* These read a member of the latest object. */

static __always_inline __u64 taken_word(const struct chain_copier *copier, __u32 offset)
{
	return *(const __u64 *)taken_at(copier, offset);
}

static __always_inline __u32 taken_int(const struct chain_copier *copier, __u32 offset)
{
	return *(const __u32 *)taken_at(copier, offset);
}

static __always_inline void take_text(struct chain_copier *copier, __u64 address, __u64 size)
{
	take(copier, address, size < MAX_NAME_BYTES ? size : MAX_NAME_BYTES);
}
