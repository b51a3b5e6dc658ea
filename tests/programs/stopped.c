/*
 * Ends in a known chain, for a debugger's eyes: stopped wait|spin|spin-signal|crash|signal. It
 * calls little of the C library, as it also runs on targets whose library has no DWARF tables.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

static volatile int sink;
static volatile int *volatile nowhere;
static volatile char mode;

/* On targets with a link register, it saves nothing. */
FRAME int leaf(int value)
{
	while (mode == 's')
		sink++;
	*nowhere = value;
	return value;
}

FRAME void waiter(void)
{
	struct epoll_event event;

	epoll_wait(epoll_create1(0), &event, 1, -1);
	puts("interrupted");
	fflush(stdout);
}

static inline void inlined(int value)
{
	if (mode == 'w')
		waiter();
	sink += leaf(value);
}

FRAME double variable(int size, double kept)
{
	volatile char buffer[size];

	buffer[0] = 1;
	inlined(size);
	return kept * buffer[0];
}

FRAME int large(int value)
{
	volatile char buffer[70000];

	buffer[value] = 1;
	return (int)variable(value, 2.5) + buffer[value];
}

FRAME void handler(int number)
{
	sink += large(number);
}

FRAME void *worker(void *unused)
{
	sink += large(9);
	return unused;
}

int main(int argc, char **argv)
{
	stack_t other = { .ss_size = 1 << 18 };
	static char memory[1 << 18];
	pthread_t thread;
	sigset_t blocked;

	mode = *(strcmp(argv[1], "signal") == 0 ? "c" : argv[1]);
	if (strstr(argv[1], "signal")) {
#ifdef __aarch64__
		/* The signal's trampoline is in the vDSO, which QEMU dumps only if it is writable.
		 */
		mprotect((void *)getauxval(AT_SYSINFO_EHDR), 4096,
			 PROT_READ | PROT_WRITE | PROT_EXEC);
#endif
		other.ss_sp = memory;
		sigaltstack(&other, NULL);
		sigaction(SIGUSR2,
			  &(struct sigaction){ .sa_handler = handler,
					       .sa_flags = SA_ONSTACK | SA_SIGINFO },
			  NULL);
	}
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	if (mode != 'c')
		pthread_create(&thread, NULL, worker, NULL);
	puts("ready");
	fflush(stdout);
	if (other.ss_sp)
		kill(getpid(), SIGUSR2);
	return large(argc) + 1;
}
