/*
 * Runs until SIGTERM, and exits with 1 if it was disturbed: if a signal that it sent itself did not
 * come exactly once, or more than a few waits ended early.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

/* A tracer that is killed between a stop and its repair leaves one EINTR, as SIGCONT would. */
#define TOLERATED_INTERRUPTIONS 2

static volatile sig_atomic_t received, must_end;

static void on_signal(int number)
{
	received += number == SIGUSR1;
	must_end |= number == SIGTERM;
}

void watch(void)
{
	int queue = epoll_create1(0), sent = 0, interruptions = 0;
	struct epoll_event event;

	signal(SIGUSR1, on_signal);
	signal(SIGTERM, on_signal);
	puts("ready");
	fflush(stdout);
	while (!must_end) {
		for (int i = 0; i < 200; i++, sent++)
			raise(SIGUSR1);
		interruptions += epoll_wait(queue, &event, 1, 1) < 0 && errno == EINTR && !must_end;
	}
	printf("%d signals of %d, %d interruptions\n", received, sent, interruptions);
	fflush(stdout);
	_exit(received != sent || interruptions > TOLERATED_INTERRUPTIONS);
}
