/*
 * Allocations that are known by construction: allocations MODE [NUMBER]. It builds as C, and as
 * C++, where the three sites use new and delete.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#ifdef __cplusplus
#define SITE extern "C" __attribute__((noinline))
#define ALLOCATE(size) new char[size]
#define FREE(block) delete[](char *) block
#else
#define SITE __attribute__((noinline))
#define ALLOCATE(size) malloc(size)
#define FREE(block) free(block)
#endif

#define CHURN(bytes, size)                              \
	for (size_t i = 0; i < (bytes) / (size); i++) { \
		void *volatile block = ALLOCATE(size);  \
		FREE(block);                            \
	}

static long number = 1;
static void *volatile kept;

SITE void small_site(void){ CHURN(2 * MIB, 16) }

SITE void medium_site(void){ CHURN(4 * MIB, 4 * KIB) }

SITE void large_site(void){ CHURN(14 * MIB, 2 * MIB) }

/* Four million bytes. */
SITE void leaking_site(void)
{
	for (int i = 0; i < 1000; i++)
		kept = ALLOCATE(4000);
}

SITE void *sites(void *unused)
{
	for (long round = 0; round < number; round++) {
		small_site();
		medium_site();
		large_site();
		leaking_site();
	}
	return unused;
}

/* Each is asked for 10,000 bytes twice, and one of the two blocks is freed. */
#define MEMBER(name, call)                    \
	SITE void by_##name(void)             \
	{                                     \
		void *block = NULL;           \
		for (int i = 0; i < 2; i++) { \
			free(block);          \
			kept = block = call;  \
		}                             \
	}
MEMBER(malloc, malloc(10000))
MEMBER(calloc, calloc(100, 100))
MEMBER(realloc, realloc(kept = NULL, 10000))
MEMBER(reallocarray, reallocarray(NULL, 100, 100))
MEMBER(aligned_alloc, aligned_alloc(16, 10000))
MEMBER(memalign, memalign(64, 10000))
MEMBER(posix_memalign, posix_memalign(&block, 64, 10000) ? NULL : block)
MEMBER(valloc, valloc(10000))
MEMBER(pvalloc, pvalloc(10000))

/* Of 60,000 bytes, 30,000 stay. A resize that fails changes nothing. */
SITE void by_resizing(void)
{
	kept = malloc(10000);
	kept = realloc(kept, 20000);
	kept = realloc(kept, 30000);
	if (realloc(kept, (size_t)number << 60))
		abort();
}

static void family(void)
{
	by_malloc();
	by_calloc();
	by_realloc();
	by_reallocarray();
	by_aligned_alloc();
	by_memalign();
	by_posix_memalign();
	by_valloc();
	by_pvalloc();
	by_resizing();
}

/* It holds 50 MiB in its second half second. */
SITE void hold(void)
{
	usleep(500000);
	kept = malloc(50 * MIB);
	usleep(500000);
	free(kept);
	usleep(500000);
}

SITE void *in_thread(void *unused)
{
	(void)unused;
	return kept = malloc(MIB);
}

SITE void in_child(void)
{
	kept = malloc(2 * MIB);
}

SITE void in_new_program(void)
{
	kept = malloc(4 * MIB);
}

/* The first thread's block is freed here. The child frees only its own copy of the second's. */
static void relatives(char *program)
{
	pthread_attr_t small_stack;
	pthread_t thread;
	void *blocks[2];

	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 16 * KIB);
	for (int i = 0; i < 2; i++) {
		pthread_create(&thread, &small_stack, in_thread, NULL);
		pthread_join(thread, &blocks[i]);
	}
	free(blocks[0]);
	if (fork() == 0) {
		free(blocks[1]);
		in_child();
		execl(program, program, "new_program", (char *)NULL);
	}
	wait(NULL);
}

SITE void on_other_stack(int unused)
{
	(void)unused;
	kept = malloc(MIB); // NOLINT: the signal is raised by the thread itself.
}

SITE void in_fiber(void)
{
	on_other_stack(0);
	kept = NULL;
}

static void other_stacks(void)
{
	static ucontext_t home, fiber;
	struct sigaction action;
	stack_t stack;

	memset(&action, 0, sizeof(action));
	memset(&stack, 0, sizeof(stack));
	stack.ss_sp = malloc(stack.ss_size = 32 * KIB);
	sigaltstack(&stack, NULL);
	action.sa_handler = on_other_stack;
	action.sa_flags = SA_ONSTACK;
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	getcontext(&fiber);
	fiber.uc_stack = stack;
	fiber.uc_link = &home;
	makecontext(&fiber, in_fiber, 0);
	swapcontext(&home, &fiber);
}

SITE void descend(long depth) // NOLINT(misc-no-recursion)
{
	volatile char frame[256];

	frame[0] = 0;
	if (depth)
		descend(depth - 1);
	else
		kept = malloc(MIB);
	frame[1] = frame[0];
}

static void await_signal(void)
{
	sigset_t signals;
	int received;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	printf("ready %d\n", getpid());
	sigwait(&signals, &received);
}

/* A clock that the vDSO cannot read takes a system call, in any program. */
static void allow_only_exit(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		abort();
}

/* With no descriptors, and where any system call but exit ends it. It checks errno too. */
SITE void sandboxed(void)
{
	mallopt(M_TRIM_THRESHOLD, 64 * MIB);
	mallopt(M_MMAP_THRESHOLD, 16 * MIB);
	free(kept = malloc(2 * MIB));
	syscall(SYS_close_range, 0, ~0U, 0);
	allow_only_exit();
	errno = EDOM;
	CHURN(100 * MIB, MIB)
	_exit(errno != EDOM);
}

/* Holds 20,000 blocks at a time, and frees them all, until a signal comes. */
SITE void flood(void)
{
	static void *blocks[20000];
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	for (long round = 0; sigpending(&signals) == 0 && !sigismember(&signals, SIGUSR1);
	     round++) {
		for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
			blocks[i] = malloc(64);
		for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
			free(blocks[i]);
		printf("ready %d %ld\n", getpid(), round);
		usleep(10000);
	}
	puts("done");
}

/* Holds that many blocks until a signal comes. It frees them after as many more have come and gone.
 */
SITE void hoard(void)
{
	void **first = NULL;

	for (long i = 0; i < number; i++) {
		void **block = (void **)malloc(16);

		*block = first;
		first = block;
		if (i % 1000 == 0)
			usleep(3000);
	}
	await_signal();
	CHURN((size_t)number * 16, 16)
	for (void **next; first; first = next) {
		next = (void **)*first;
		free(first);
	}
	puts("done");
}

int main(int count, char **arguments)
{
	const char *mode = arguments[1];

	setvbuf(stdout, NULL, _IOLBF, 0);
	number = count > 2 ? strtol(arguments[2], NULL, 10) : 1;
	if (getenv("AWAIT_SIGNAL"))
		await_signal();
	if (strcmp(mode, "sites") == 0)
		sites(NULL);
	else if (strcmp(mode, "family") == 0)
		family();
	else if (strcmp(mode, "hold") == 0)
		hold();
	else if (strcmp(mode, "relatives") == 0)
		relatives(arguments[0]);
	else if (strcmp(mode, "new_program") == 0)
		in_new_program();
	else if (strcmp(mode, "stacks") == 0)
		other_stacks();
	else if (strcmp(mode, "deep") == 0)
		descend(number);
	else if (strcmp(mode, "sandboxed") == 0)
		sandboxed();
	else if (strcmp(mode, "flood") == 0)
		flood();
	else if (strcmp(mode, "hoard") == 0)
		hoard();
	else
		((void (*)(void))dlsym(dlopen(mode, RTLD_NOW), "run"))();
	return 0;
}
