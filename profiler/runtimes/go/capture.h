/*
 * For the BPF program. A Go thread runs on two stacks: its goroutine's, and the system stack
 * (g0's). This copies the goroutine's stack, and the runtime structures that unwind/runtimes/go
 * needs to cross from one to the other:
 *
 *   register   -> g         the current one: the goroutine's, g0, or the signal handler's
 *   g.m        -> m         the thread
 *   m.g0       -> g         the system stack's bounds and saved sp
 *   m.curg     -> g         the goroutine's
 */
#pragma once

#include "profiler/bpf/copier.h"

/* How much of the top of a goroutine's stack to copy if g.sched.sp is unset, as in a vDSO call. */
#define GO_BLIND_COPY 16384
/* m.curg is one of words 18 to 28 of the `m`, depending on the Go version. */
#define GO_FIRST_CANDIDATE 18
#define GO_THREAD_WORDS 29

/* The start of runtime.g: stack.lo, stack.hi, four other words, m, and sched up to its lr. */
struct go_g {
	__u64 low;
	__u64 high;
	__u64 unused[4];
	__u64 thread;
	__u64 saved_sp;
	__u64 saved_others[5];
};

/* Copies of m.g0, m.curg and the start of the `m`. */
struct go_capture {
	struct go_g system;
	struct go_g goroutine;
	__u64 thread[GO_THREAD_WORDS];
};

static __always_inline bool go_stack_holds(const struct go_g *g, __u64 sp)
{
	return sp >= g->low && sp < g->high;
}

/* Reads g.m. */
VERIFIED_ONCE __u64 go_thread_of(__u64 g)
{
	return read_word(g + __builtin_offsetof(struct go_g, thread));
}

/* In a real `g`, g.m.g0.m == g.m, which other memory is very unlikely to satisfy. */
VERIFIED_ONCE int is_go_g(__u64 g)
{
	__u64 thread = go_thread_of(g);

	return thread && go_thread_of(read_word(thread)) == thread;
}

/* Reads a structure into `record`, and adds it to the snapshot too. */
static __always_inline void go_take(struct copier *copier, __u64 address, void *record, __u32 size)
{
	bpf_probe_read_user(record, size, (void *)address);
	copy(copier, address, address + size);
}

VERIFIED_ONCE int go_copy_records(struct copier *copier, struct go_capture *go, __u64 g)
{
	__u64 thread = go_thread_of(g);

	if (!copier || !go)
		return 0;
	copy(copier, g, g + sizeof(struct go_g));
	go_take(copier, thread, go->thread, sizeof(go->thread));
	go_take(copier, go->thread[0], &go->system, sizeof(struct go_g));
	/* m.curg is the first candidate that points to a `g` of this `m`. */
	for (int i = GO_FIRST_CANDIDATE; i < GO_THREAD_WORDS; i++) {
		if (go_thread_of(go->thread[i]) == thread) {
			go_take(copier, go->thread[i], &go->goroutine, sizeof(struct go_g));
			break;
		}
	}
	return 0;
}

/*
 * C and assembly may clobber the register, but then a thread-local variable holds the `g`. It is at
 * %fs:-8 on x86-64, and among the program's first few on AArch64.
 */
VERIFIED_ONCE __u64 go_g_in_tls(__u64 thread_pointer)
{
	for (int i = CALL_PUSH ? -1 : 2; i < (CALL_PUSH ? 0 : 6); i++) {
		__u64 g = read_word(thread_pointer + 8 * i);

		if (is_go_g(g))
			return g;
	}
	return 0;
}

/*
 * `g` is the value of the register where Go code keeps it. Returns the stack pointer from which the
 * caller should copy the system stack: g0's saved one if `sp` is on the goroutine's stack, else
 * `sp`.
 */
static __always_inline __u64 go_capture(struct copier *copier, struct go_capture *go,
					struct task_struct *task, __u64 sp, __u64 g)
{
	const struct go_g *goroutine = &go->goroutine;
	__u64 start;

	go->system.high = go->goroutine.high = 0;
	if (!is_go_g(g))
		g = go_g_in_tls(thread_pointer_of(task));
	if (g)
		go_copy_records(copier, go, g);
	if (go_stack_holds(goroutine, sp)) {
		copy_stack(copier, sp, goroutine->high);
		return go->system.saved_sp;
	}
	if (goroutine->high) {
		start = goroutine->high - goroutine->low < GO_BLIND_COPY
				? goroutine->low + RED_ZONE
				: goroutine->high - GO_BLIND_COPY;
		copy_stack(copier,
			   go_stack_holds(goroutine, goroutine->saved_sp) ? goroutine->saved_sp
									  : start,
			   goroutine->high);
	}
	return sp;
}

/* Where the system stack ends if it holds `sp`, or else 0. */
static __always_inline __u64 go_system_stack_end(const struct go_capture *go, __u64 sp)
{
	return go_stack_holds(&go->system, sp) ? go->system.high : 0;
}
