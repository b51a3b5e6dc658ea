#include "unwind/local/memory.h"

#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LARGEST_STACK (256 << 20)
/* In bytes. glibc's descriptor is larger on either host. */
#define DESCRIPTOR_SEARCHED 1776
#define LARGEST_TLS (16 << 20)
#define KERNEL_SIGSET_SIZE 8

/*
 * A thread's own stack stays mapped while the thread lives, so what was found readable of it needs
 * no second check. Any other stack may be freed at any time. In the initial-exec model, reaching a
 * thread-local variable never allocates.
 */
static _Thread_local __attribute__((tls_model("initial-exec"))) volatile struct {
	uint64_t start;
	uint64_t end;
	/* The stack does not reach down to here. */
	uint64_t floor;
} own_stack;

/* rt_sigprocmask copies the set before it rejects the operation, and no sandbox forbids it. */
bool is_readable(uint64_t address)
{
	int saved = errno;
	bool is_copied = address >= PROBED_SIZE &&
			 syscall(SYS_rt_sigprocmask, -1, address & -(uint64_t)KERNEL_SIGSET_SIZE,
				 NULL, KERNEL_SIGSET_SIZE) < 0 &&
			 errno == EINVAL;

	errno = saved;
	return is_copied;
}

/*
 * glibc puts a thread's descriptor at the top of its stack, and notes the stack's address and size
 * in it. pthread_getattr_np would say the same, but it allocates. Returns the address, or `self`.
 */
static uint64_t thread_stack_start(uint64_t self)
{
	for (uint64_t at = self; at < self + DESCRIPTOR_SEARCHED; at += sizeof(at)) {
		uint64_t start = load_own(at), size = load_own(at + sizeof(at));

		if (start >= PROBED_SIZE && start < self && size < self &&
		    start + size - self < LARGEST_TLS)
			return start;
	}
	return self;
}

/* The first thread's stack has the program's path at its top, and an unmapped gap below. */
static void find_own_stack(void)
{
	bool is_first = gettid() == getpid();
	uint64_t top = is_first ? getauxval(AT_EXECFN) : (uint64_t)pthread_self();

	own_stack.floor = is_first ? 0 : thread_stack_start(top);
	own_stack.start = top & -(uint64_t)sizeof(uint64_t);
	own_stack.end = own_stack.start;
}

static bool extend_own_stack(uint64_t address)
{
	uint64_t first = address & -(uint64_t)PROBED_SIZE, known = own_stack.start;

	if (address >= known || known - address > LARGEST_STACK || address < own_stack.floor)
		return false;
	for (uint64_t page = first; page < known; page += PROBED_SIZE) {
		if (!is_readable(page)) {
			own_stack.floor = page + PROBED_SIZE;
			return false;
		}
	}
	own_stack.start = MAX(first, own_stack.floor);
	return true;
}

struct span readable_span(uint64_t address)
{
	uint64_t page = address & -(uint64_t)PROBED_SIZE;

	if (!own_stack.end)
		find_own_stack();
	if (address < own_stack.end && (address >= own_stack.start || extend_own_stack(address)))
		return (struct span){ own_stack.start, own_stack.end };
	return (struct span){ page, is_readable(page) ? page + PROBED_SIZE : page };
}
