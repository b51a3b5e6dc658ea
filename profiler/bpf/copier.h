/* Sends the current task's memory to the ring, a page at a time, as pieces of one sample. */
#pragma once

#include "profiler/bpf/targets.h"

#define RED_ZONE 128
#define LOWEST_POINTER 0x400000
#define HIGHEST_POINTER (1ULL << 47)

/*
 * The verifier goes through a static function anew for each path that copy_limits it, which makes
 * loading slow. A global one has to return a number, and to check its pointers.
 */
#define VERIFIED_ONCE __noinline

struct copier {
	struct piece_message piece;
	/* The copy under way. */
	__u64 at;
	__u64 end;
	/* The ring was full, so the sample must not be sent. */
	bool is_lost;
};

/* Changes nothing, but shows the verifier a limit that the compiler would optimise away. */
static __always_inline __u64 bounded(__u64 value, __u64 mask)
{
	asm volatile("" : "+r"(value));
	return value & mask;
}

static __always_inline __u64 read_word(__u64 address)
{
	__u64 word = 0;

	if (address >= LOWEST_POINTER && address < HIGHEST_POINTER && address % 8 == 0)
		bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static long copy_page(__u32 index __attribute__((unused)), struct copier **context)
{
	struct copier *copier = *context;
	__u64 size = PIECE_SIZE - copier->at % PIECE_SIZE, left = copier->end - copier->at;

	if (copier->at >= copier->end || copier->is_lost)
		return 1;
	size = left < size ? left : size;
	size = bounded(size - 1, PIECE_SIZE - 1) + 1;
	copier->piece.address = copier->at;
	copier->at += size;
	if (bpf_probe_read_user(copier->piece.bytes, size, (void *)copier->piece.address) == 0)
		copier->is_lost = bpf_ringbuf_output(
			&ring, &copier->piece,
			__builtin_offsetof(struct piece_message, bytes) + size, BPF_RB_NO_WAKEUP);
	return 0;
}

VERIFIED_ONCE int copy(struct copier *copier, __u64 start, __u64 end)
{
	if (!copier)
		return 0;
	copier->at = start;
	copier->end = end;
	return (int)bpf_loop(settings.stack_size / PIECE_SIZE + 3, copy_page, &copier, 0);
}

static __always_inline void copy_stack(struct copier *copier, __u64 sp, __u64 top)
{
	copy(copier, sp - RED_ZONE,
	     top - sp < settings.stack_size ? top : sp + settings.stack_size);
}
