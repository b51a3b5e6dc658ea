#include "profiler/preload/snapshot.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "profiler/events/copy_plan.h"
#include "profiler/preload/chains.h"

/* The kernel maps nothing else this close below the first stack. */
#define FIRST_STACK_ROOM (64 << 20)
/* glibc's descriptor of a thread, at the top of its stack, has at least this many words. */
#define DESCRIPTOR_WORDS 224
#define LARGEST_DESCRIPTOR (64 << 10)
/* What is copied of a stack whose top is not known, such as a fiber's. */
#define GUESSED_STACK_SIZE (64 << 10)
#define PAGE 4096

extern void *__libc_stack_end;

/* The rest are not preserved across a call, so no caller needs them. */
static inline __attribute__((always_inline)) void take_registers(struct heap_snapshot *snapshot)
{
#if defined(__x86_64__)
	asm volatile("mov %%rbx, 24(%1); mov %%rbp, 48(%1); mov %%rsp, 56(%1); mov %%r12, 96(%1);"
		     "mov %%r13, 104(%1); mov %%r14, 112(%1); mov %%r15, 120(%1); lea 0(%%rip), %0"
		     : "=a"(snapshot->pc)
		     : "c"(snapshot->registers)
		     : "memory");
	snapshot->known_registers = 0xf0c8;
#else
	asm volatile("stp x19, x20, [%1, 152]; stp x21, x22, [%1, 168]; stp x23, x24, [%1, 184];"
		     "stp x25, x26, [%1, 200]; stp x27, x28, [%1, 216]; stp x29, x30, [%1, 232];"
		     "mov x16, sp; str x16, [%1, 248]; adr %0, ."
		     : "=r"(snapshot->pc)
		     : "r"(snapshot->registers)
		     : "x16", "memory");
	snapshot->known_registers = 0xfff80000;
#endif
}

bool read_safely(void *buffer, uint64_t address, size_t size)
{
	struct iovec local = { buffer, size }, remote = { (void *)(uintptr_t)address, size };

	/* The kernel takes the counts and flags as longs, and an int may fill only half of one. */
	return syscall(SYS_process_vm_readv, thread_id(), &local, 1L, &remote, 1L, 0L) ==
	       (long)size;
}

static uintptr_t first_stack_top(void)
{
	return (uintptr_t)__libc_stack_end + sizeof(void *);
}

/*
 * The top of the thread's own stack if `sp` is on that, or else 0. pthread_getattr_np would lock
 * and allocate. But the descriptor has the stack's address and size, which are known by ending
 * just above the descriptor itself.
 */
static uintptr_t stack_top(uintptr_t sp)
{
	uintptr_t self = (uintptr_t)pthread_self(), first_top = first_stack_top();
	const uintptr_t *words = (const uintptr_t *)self;

	if (first_top - sp < FIRST_STACK_ROOM)
		return first_top;
	for (size_t i = 0; self != process.first_thread && i + 1 < DESCRIPTOR_WORDS; i++) {
		if (words[i] && words[i] < self && words[i + 1] >= PAGE &&
		    words[i + 1] < words[i] &&
		    words[i] + words[i + 1] - self - 1 < LARGEST_DESCRIPTOR)
			return sp >= words[i] && sp < self ? self : 0;
	}
	return 0;
}

/*
 * Copies until memory ends, through a buffer that the lane's writer has to itself. Returns how many
 * bytes that was.
 */
static size_t append_unknown(struct draft *draft, uintptr_t start, size_t size)
{
	static uint8_t buffers[LANE_COUNT][PAGE];
	size_t done = 0;

	for (size_t count; done < size; done += count) {
		count = PAGE - (start + done) % PAGE;
		count = count < size - done ? count : size - done;
		if (!read_safely(buffers[draft->lane], start + done, count) ||
		    !draft_append(draft, buffers[draft->lane], count))
			break;
	}
	return done;
}

/* A signal handler's stack leads back to the thread's own. */
static void append_home(struct draft *draft, struct heap_snapshot *snapshot)
{
	uintptr_t self = (uintptr_t)pthread_self();
	uintptr_t top = self == process.first_thread ? first_stack_top() : self;

	for (size_t size = HOME_STACK_SIZE; size && !snapshot->home_size; size -= PAGE) {
		snapshot->home_address = top - size;
		snapshot->home_size = append_unknown(draft, top - size, size);
	}
}

__attribute__((noinline)) bool snapshot_send(const void *block, size_t size, uint32_t hits)
{
	struct heap_message message = { .kind = HEAP_ALLOCATION, .subject = (uintptr_t)block };
	struct heap_snapshot snapshot = { size, hits };
	size_t stack_size;
	uintptr_t sp, top;
	struct draft draft;

	take_registers(&snapshot);
	sp = snapshot.registers[SAMPLED_SP];
	top = stack_top(sp);
	stack_size = top ? top - sp : GUESSED_STACK_SIZE;
	if (stack_size > process.settings.stack_size)
		stack_size = process.settings.stack_size;
	if (!draft_begin(&draft, HEAP_ALLOCATION,
			 sizeof(snapshot) + stack_size + (top ? 0 : HOME_STACK_SIZE) +
				 chain_room()))
		return false;
	draft.size += sizeof(snapshot);
	if (top) {
		draft_append(&draft, (const void *)sp, stack_size);
		snapshot.stack_size = stack_size;
	} else {
		snapshot.stack_size = append_unknown(&draft, sp, stack_size);
		append_home(&draft, &snapshot);
	}
	if (!chain_append(&draft, &snapshot.chain_root)) {
		draft_abandon(&draft);
		return false;
	}
	draft_put(&draft, sizeof(message), &snapshot, sizeof(snapshot));
	message.time = now_ns();
	draft_send(&draft, &message);
	return true;
}
