/* Finds how far the current task's stacks reach, and sends what is resident of them. */
#pragma once

#include "profiler/bpf/program/targets.h"

#define RED_ZONE 128
/* The kernel keeps at least twice this free below the first thread's stack. */
#define MAIN_STACK_ROOM (64 << 20)
/* The kernel's signal frame holds every vector register. */
#define LARGEST_SIGNAL_FRAME 16384
#define UCONTEXT_STACK 16
#define UCONTEXT_R14 88
#define UCONTEXT_SP 160
#define LOWEST_POINTER 0x400000
#define HIGHEST_POINTER (1ULL << 47)
/* Of a goroutine that is in the vDSO, and has not said where it left its stack. */
#define GO_BLIND_COPY 16384
#define GO_THREAD_WORDS 29
#define GO_FIRST_CANDIDATE 18
/*
 * The verifier goes through a static function anew for each path that reaches it, which makes
 * loading slow. A global one has to return a number, and to check its pointers.
 */
#define VERIFIED_ONCE __noinline

/* The start of Go's record of a stack. */
struct go_g {
	__u64 low;
	__u64 high;
	__u64 unused[4];
	__u64 thread;
	__u64 saved_sp;
	__u64 saved_pc;
};

struct scratch {
	struct sample_message sample;
	struct piece_message piece;
	struct go_g system;
	struct go_g goroutine;
	__u64 thread[GO_THREAD_WORDS];
	/* The copy or the search under way. */
	__u64 at;
	__u64 end;
	__u64 wanted[2];
	bool is_lost;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, CAUSE_COUNT);
	__type(key, __u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

/* For each process, how much to take of a stack whose end is not known. Its walks teach us. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u32);
} reaches SEC(".maps");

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

static long copy_page(__u32 index __attribute__((unused)), struct scratch **context)
{
	struct scratch *scratch = *context;
	__u64 size = PIECE_SIZE - scratch->at % PIECE_SIZE, left = scratch->end - scratch->at;

	if (scratch->at >= scratch->end || scratch->is_lost)
		return 1;
	size = left < size ? left : size;
	size = bounded(size - 1, PIECE_SIZE - 1) + 1;
	scratch->piece.address = scratch->at;
	scratch->at += size;
	if (bpf_probe_read_user(scratch->piece.bytes, size, (void *)scratch->piece.address) == 0)
		scratch->is_lost = bpf_ringbuf_output(
			&ring, &scratch->piece,
			__builtin_offsetof(struct piece_message, bytes) + size, BPF_RB_NO_WAKEUP);
	return 0;
}

VERIFIED_ONCE int copy(struct scratch *scratch, __u64 start, __u64 end)
{
	if (!scratch)
		return 0;
	scratch->at = start;
	scratch->end = end;
	return (int)bpf_loop(settings.stack_size / PIECE_SIZE + 3, copy_page, &scratch, 0);
}

static __always_inline void copy_stack(struct scratch *scratch, __u64 sp, __u64 top)
{
	copy(scratch, sp - RED_ZONE,
	     top - sp < settings.stack_size ? top : sp + settings.stack_size);
}

static __always_inline bool holds(const struct go_g *g, __u64 sp)
{
	return sp >= g->low && sp < g->high;
}

VERIFIED_ONCE int copy_system_stack(struct scratch *scratch, __u64 sp)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 top = BPF_CORE_READ(task, mm, start_stack),
	      block = BPF_CORE_READ(task, thread.fsbase);
	__u32 *reach;

	if (!scratch)
		return 0;
	if (top - sp < MAIN_STACK_ROOM) {
		top += 8;
	} else if (block - sp <= settings.stack_size && read_word(block) == block &&
		   BPF_CORE_READ(task, pid) != BPF_CORE_READ(task, tgid)) {
		/* C libraries put a thread's control block right above its stack. */
		top = block;
	} else if (holds(&scratch->system, sp)) {
		top = scratch->system.high;
	} else {
		/* Linux 6.1 refuses a key that lies in a global function's argument. */
		__u32 pid = scratch->sample.head.pid;

		reach = bpf_map_lookup_elem(&reaches, &pid);
		top = sp + (reach ? *reach : settings.stack_size);
		scratch->sample.is_extent_guessed = true;
	}
	copy_stack(scratch, sp, top);
	return 0;
}

static long find_signal_frame(__u32 index __attribute__((unused)), struct scratch **context)
{
	struct scratch *scratch = *context;
	/* Its base, flags and size. */
	__u64 stack[3];

	scratch->at -= 16;
	bpf_probe_read_user(stack, sizeof(stack), (void *)(scratch->at + UCONTEXT_STACK));
	if (stack[0] != scratch->wanted[0] || stack[2] != scratch->wanted[1])
		return 0;
	scratch->end = scratch->at;
	return 1;
}

/* Returns the context that the outermost signal interrupted, or 0. */
static __noinline __u64 copy_signal_stack(struct scratch *scratch, __u64 sp, __u64 base, __u64 size)
{
	copy_stack(scratch, sp, base + size);
	scratch->at = (base + size - UCONTEXT_SP) & ~15ULL;
	scratch->end = 0;
	scratch->wanted[0] = base;
	scratch->wanted[1] = size;
	bpf_loop(LARGEST_SIGNAL_FRAME / 16, find_signal_frame, &scratch, 0);
	return scratch->end;
}

VERIFIED_ONCE __u64 go_thread_of(__u64 g)
{
	return read_word(g + __builtin_offsetof(struct go_g, thread));
}

/* A thread's record begins with its system stack's, which points back. */
VERIFIED_ONCE int is_go_record(__u64 g)
{
	__u64 thread = go_thread_of(g);

	return thread && go_thread_of(read_word(thread)) == thread;
}

static __always_inline void take_go_record(struct scratch *scratch, __u64 address, void *record,
					   __u32 size)
{
	bpf_probe_read_user(record, size, (void *)address);
	copy(scratch, address, address + size);
}

/* Sends the records that lead from one of a Go thread's stacks to the other. */
VERIFIED_ONCE int copy_go_records(struct scratch *scratch, __u64 g)
{
	__u64 thread = go_thread_of(g);

	if (!scratch)
		return 0;
	copy(scratch, g, g + sizeof(struct go_g));
	take_go_record(scratch, thread, scratch->thread, sizeof(scratch->thread));
	take_go_record(scratch, scratch->thread[0], &scratch->system, sizeof(struct go_g));
	for (int i = GO_FIRST_CANDIDATE; i < GO_THREAD_WORDS; i++) {
		if (go_thread_of(scratch->thread[i]) == thread) {
			take_go_record(scratch, scratch->thread[i], &scratch->goroutine,
				       sizeof(struct go_g));
			break;
		}
	}
	return 0;
}

static __noinline void copy_stacks(struct scratch *scratch, struct task_struct *task)
{
	__u64 sp = scratch->sample.registers[PT_SP], g = scratch->sample.registers[PT_R14];
	__u64 base = BPF_CORE_READ(task, sas_ss_sp), size = BPF_CORE_READ(task, sas_ss_size), other;
	const struct go_g *goroutine = &scratch->goroutine;

	if (sp - base < size) {
		other = copy_signal_stack(scratch, sp, base, size);
		sp = read_word(other + UCONTEXT_SP);
		g = read_word(other + UCONTEXT_R14);
		if (!sp)
			return;
	}
	scratch->system.high = scratch->goroutine.high = 0;
	if (!is_go_record(g))
		g = read_word(BPF_CORE_READ(task, thread.fsbase) - 8);
	if (is_go_record(g))
		copy_go_records(scratch, g);
	if (holds(goroutine, sp)) {
		copy_stack(scratch, sp, goroutine->high);
		sp = scratch->system.saved_sp;
	} else if (goroutine->high) {
		other = goroutine->high - goroutine->low < GO_BLIND_COPY
				? goroutine->low + RED_ZONE
				: goroutine->high - GO_BLIND_COPY;
		copy_stack(scratch,
			   holds(goroutine, goroutine->saved_sp) ? goroutine->saved_sp : other,
			   goroutine->high);
	}
	copy_system_stack(scratch, sp);
}

/* `skipped` is how many of the kernel's frames are ours, or -1 if it was not in the kernel. */
static __always_inline void take_snapshot(void *context, enum cause cause, __u64 wait_ns,
					  int skipped)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 index = cause;
	struct scratch *scratch = bpf_map_lookup_elem(&scratches, &index);
	struct sample_message *sample;
	__u64 size = 0;

	if (!scratch)
		return;
	sample = &scratch->sample;
	sample->head = head_for(task, MESSAGE_SAMPLE);
	sample->head.cause = cause;
	scratch->piece.head = sample->head;
	scratch->piece.head.kind = MESSAGE_PIECE;
	scratch->is_lost = false;
	sample->wait_ns = wait_ns;
	sample->is_extent_guessed = false;
	sample->has_user_state = task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER));
	bpf_probe_read_kernel(sample->registers, sizeof(sample->registers),
			      (void *)bpf_task_pt_regs(task));
	if (sample->has_user_state)
		copy_stacks(scratch, task);
	if (skipped >= 0)
		size = bpf_get_stack(context, sample->kernel_frames, sizeof(sample->kernel_frames),
				     skipped);
	if (size > sizeof(sample->kernel_frames))
		size = 0;
	size = bounded(size, 1023);
	if (scratch->is_lost ||
	    bpf_ringbuf_output(&ring, sample,
			       __builtin_offsetof(struct sample_message, kernel_frames) + size,
			       bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.wake_at
				       ? BPF_RB_FORCE_WAKEUP
				       : BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&counters.lost_samples, 1);
}
