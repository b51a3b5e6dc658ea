/*
 * For the BPF program: finds the top of each stack that the current task is using, and sends the
 * resident pages from the stack pointer up to there, then the registers and the kernel's frames.
 */
#pragma once

#include "profiler/bpf/copier.h"
#include "profiler/events/copy_plan.h"
#include "profiler/runtimes/go/capture.h"
#include "profiler/sources/bpf/chains.h"

/*
 * A stack pointer this close below mm->start_stack is on the main thread's stack: the kernel leaves
 * a gap of at least 128 MiB there.
 */
#define MAIN_STACK_ROOM (64 << 20)
/* A signal frame is large, as it holds the XSAVE area with every vector register. */
#define LARGEST_SIGNAL_FRAME 16384

/* Working memory, which would not fit on BPF's 512-byte stack. */
struct scratch {
	struct sample_message sample;
	struct copier copier;
	struct go_capture go;
	/*
	 * The state of find_signal_frame: the address to try, the alternate stack's base and size,
	 * and the ucontext_t that it found.
	 */
	__u64 search_at;
	__u64 signal_stack[2];
	__u64 signal_context;
	__u64 is_taken;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, BUFFER_COUNT);
	__type(key, __u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

/* By pid. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, struct copy_plan);
} copy_plans SEC(".maps");

/* Copies the stack at `sp`: the main thread's, a pthread's, Go's g0's, or one of unknown size. */
VERIFIED_ONCE int copy_system_stack(struct scratch *scratch, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	/* start_stack points at argc, the word above the outermost frame. */
	__u64 top = BPF_CORE_READ(task, mm, start_stack) + 8, tcb = thread_pointer_of(task);
	/*
	 * glibc and musl put a thread's control block (TCB) above its stack. Its first word is a
	 * pointer, which on x86-64 points at itself.
	 */
	bool has_tcb = BPF_CORE_READ(task, pid) != BPF_CORE_READ(task, tgid) &&
		       (CALL_PUSH ? read_word(tcb) == tcb : read_word(tcb) != 0);
	const struct copy_plan *plan;
	/* Linux 6.1's verifier rejects a map key inside a global function's argument. */
	__u32 pid;

	if (!scratch)
		return 0;
	pid = scratch->sample.head.pid;
	plan = bpf_map_lookup_elem(&copy_plans, &pid);
	if (top - sp < MAIN_STACK_ROOM) {
		copy_stack(&scratch->copier, sp, top);
	} else if (has_tcb && tcb - sp <= settings.stack_size) {
		copy_stack(&scratch->copier, sp, tcb);
	} else if (go_system_stack_end(&scratch->go, sp)) {
		copy_stack(&scratch->copier, sp, go_system_stack_end(&scratch->go, sp));
	} else {
		scratch->sample.is_extent_guessed = true;
		copy_stack(&scratch->copier, sp,
			   sp + (plan && plan->unknown_size ? plan->unknown_size : FIRST_GUESS));
		top = has_tcb ? tcb : top;
		if (!plan || !plan->skips_home)
			copy(&scratch->copier, top - HOME_STACK_SIZE, top);
	}
	return 0;
}

VERIFIED_ONCE int copy_extra_stacks(struct scratch *scratch)
{
	const struct copy_plan *plan;
	__u32 pid;

	if (!scratch)
		return 0;
	pid = scratch->sample.head.pid;
	plan = bpf_map_lookup_elem(&copy_plans, &pid);
	for (int i = 0; plan && i < MAX_EXTRA_STACKS; i++) {
		const struct extra_stack *extra = &plan->extras[i];

		if (extra->tid == scratch->sample.head.tid)
			copy(&scratch->copier, extra->start, extra->start + extra->size);
	}
	return 0;
}

/*
 * A bpf_loop callback. Searches down from the top of the alternate signal stack for a ucontext_t,
 * which it recognises by a uc_stack that describes this very stack.
 */
static long find_signal_frame(__u32 index __attribute__((unused)), struct scratch **context)
{
	struct scratch *scratch = *context;
	/* A stack_t: ss_sp, ss_flags and ss_size. */
	__u64 stack[3];

	scratch->search_at -= 16;
	bpf_probe_read_user(stack, sizeof(stack), (void *)(scratch->search_at + UCONTEXT_STACK));
	if (stack[0] != scratch->signal_stack[0] || stack[2] != scratch->signal_stack[1])
		return 0;
	scratch->signal_context = scratch->search_at;
	return 1;
}

/*
 * Copies the alternate signal stack, and returns the address of the outermost signal's ucontext_t,
 * or 0. Its saved sp leads to the stack that the signal interrupted.
 *
 *   base + size ->  XSAVE area
 *                   siginfo_t
 *                   ucontext_t
 *                   return address, to the sigreturn trampoline
 *   sp          ->  the handler's frames, and any nested signals
 */
static __noinline __u64 copy_signal_stack(struct scratch *scratch, __u64 sp, __u64 base, __u64 size)
{
	copy_stack(&scratch->copier, sp, base + size);
	scratch->search_at = (base + size - UCONTEXT_SP) & ~15ULL;
	scratch->signal_context = 0;
	scratch->signal_stack[0] = base;
	scratch->signal_stack[1] = size;
	bpf_loop(LARGEST_SIGNAL_FRAME / 16, find_signal_frame, &scratch, 0);
	return scratch->signal_context;
}

static __noinline void copy_stacks(struct scratch *scratch, struct task_struct *task)
{
	__u64 sp = scratch->sample.registers[PT_SP], g = scratch->sample.registers[PT_GOROUTINE];
	__u64 base = BPF_CORE_READ(task, sas_ss_sp), size = BPF_CORE_READ(task, sas_ss_size),
	      ucontext;

	if (sp - base < size) {
		ucontext = copy_signal_stack(scratch, sp, base, size);
		sp = read_word(ucontext + UCONTEXT_SP);
		g = read_word(ucontext + UCONTEXT_GOROUTINE);
		if (!sp)
			return;
	}
	sp = go_capture(&scratch->copier, &scratch->go, task, sp, g);
	copy_system_stack(scratch, sp);
	copy_extra_stacks(scratch);
}

/* With a constant initialiser in its place, clang 14 drops the stores that precede the copy. */
static __always_inline struct trigger trigger_for(enum cause cause)
{
	return (struct trigger){ cause };
}

/*
 * `skipped` is how many innermost kernel frames to leave out, or -1 to take no kernel stack.
 * Returns the sample's time, or 0 if it was lost.
 */
static __always_inline __u64 take_snapshot_in(__u32 buffer, void *context, struct trigger trigger,
					      int skipped)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct scratch *scratch = bpf_map_lookup_elem(&scratches, &buffer);
	struct sample_message *sample;
	__u64 size = 0;

	if (!scratch)
		return 0;
	sample = &scratch->sample;
	sample->head = head_for(task, MESSAGE_SAMPLE);
	sample->head.buffer = (__u16)buffer;
	scratch->copier.piece.head = sample->head;
	scratch->copier.piece.head.kind = MESSAGE_PIECE;
	scratch->copier.is_lost = false;
	sample->trigger = trigger;
	sample->is_extent_guessed = false;
	sample->has_user_state = task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER));
	bpf_probe_read_kernel(sample->registers, sizeof(sample->registers),
			      (void *)bpf_task_pt_regs(task));
	sample->chain_root = 0;
	if (sample->has_user_state) {
		copy_stacks(scratch, task);
		scratch->copier.is_lost |= copy_chain(sample);
	}
	if (skipped >= 0)
		size = bpf_get_stack(context, sample->kernel_frames, sizeof(sample->kernel_frames),
				     skipped);
	if (size > sizeof(sample->kernel_frames))
		size = 0;
	size = bounded(size, 1023);
	if (!scratch->copier.is_lost &&
	    !send(sample, __builtin_offsetof(struct sample_message, kernel_frames) + size, true))
		return sample->head.time;
	__sync_fetch_and_add(&counters.lost_samples, 1);
	return 0;
}

static __always_inline void take_snapshot(void *context, struct trigger trigger, int skipped)
{
	take_snapshot_in((__u32)trigger.cause, context, trigger, skipped);
}

/* Returns the index of a buffer of this CPU's that no other probe is using, or 0. */
VERIFIED_ONCE int take_probe_buffer(void)
{
	for (int i = CAUSE_PROBE; i < BUFFER_COUNT; i++) {
		__u32 buffer = (__u32)i;
		struct scratch *scratch = bpf_map_lookup_elem(&scratches, &buffer);

		if (scratch && !__sync_lock_test_and_set(&scratch->is_taken, 1))
			return i;
	}
	__sync_fetch_and_add(&counters.lost_samples, 1);
	return 0;
}

static __always_inline __u64 take_preemptible_snapshot(void *context, struct trigger trigger)
{
	__u32 buffer = (__u32)take_probe_buffer();
	struct scratch *scratch = buffer ? bpf_map_lookup_elem(&scratches, &buffer) : NULL;
	__u64 time;

	if (!scratch)
		return 0;
	time = take_snapshot_in(buffer, context, trigger, -1);
	scratch->is_taken = 0;
	return time;
}
