/*
 * For the BPF program: copies the current task's user memory to the ring buffer, one piece_message
 * for each page. Pages that are not resident cannot be read here, and are skipped.
 */
#pragma once

#include "profiler/bpf/targets.h"

/* The x86-64 ABI lets a function keep data this far below the stack pointer. */
#define RED_ZONE 128

/*
 * Marks a global BPF function, which the verifier checks once. It checks a static one again for
 * each path that reaches it, which makes loading slow. A global function must return a scalar, and
 * test its pointer arguments for NULL.
 */
#define VERIFIED_ONCE __noinline

struct copier {
	struct piece_message piece;
	/* The addresses that are still to be copied. */
	__u64 at;
	__u64 end;
	/* The ring was full, so the sample must not be sent. */
	bool is_lost;
};

/*
 * Masks a value that is already in range, to prove its bound to the verifier. The empty asm stops
 * the compiler from removing the mask.
 */
static __always_inline __u64 bounded(__u64 value, __u64 mask)
{
	asm volatile("" : "+r"(value));
	return value & mask;
}

/* Returns 0 if the address is not a plausible user pointer, or cannot be read. */
static __always_inline __u64 read_word(__u64 address)
{
	__u64 word = 0;

	if (address >= LOWEST_POINTER && address < HIGHEST_POINTER && address % 8 == 0)
		bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* A bpf_loop callback: returning 1 ends the loop. */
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
		copier->is_lost =
			send(&copier->piece, __builtin_offsetof(struct piece_message, bytes) + size,
			     false);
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
