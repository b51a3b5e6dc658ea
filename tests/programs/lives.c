/* Threads and processes that come and go, and wait: lives MODE SECONDS [COUNT]. */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chain.h"

static char **arguments;
static int count;

static void start_thread(void *(*function)(void *))
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 17);
	pthread_attr_setdetachstate(&small, PTHREAD_CREATE_DETACHED);
	if (pthread_create(&thread, &small, function, NULL) != 0)
		abort();
}

static double wall_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void say_ready(void)
{
	printf("ready %d\n", getpid());
	fflush(stdout);
}

FRAME void *worker(void *unused)
{
	outer();
	return unused;
}

FRAME void *busy(void *unused)
{
	prctl(PR_SET_NAME, "busy");
	for (;;)
		outer();
	return unused;
}

FRAME void *blocked(void *unused)
{
	for (;;)
		pause();
	return unused;
}

/* A burst must be shorter than the sampling period less the timer slack: see docs/limits.md. */
FRAME void *drowsy(void *unused)
{
	for (unsigned seed = (unsigned)gettid();;) {
		usleep(rand_r(&seed) % 2000000);
		for (double end = wall_seconds() + 100e-6; wall_seconds() < end;)
			leaf(10000);
	}
	return unused;
}

FRAME void *replace_program(void *unused)
{
	execl("./chains", "chains", "plain", arguments[2], NULL);
	return unused;
}

FRAME void nap(double length)
{
	usleep((unsigned)(length * 1e6));
	sink++;
}

/* Aims to sleep for three quarters of the time, and prints the percentage that it did. */
FRAME void work_and_sleep(void)
{
	double start = wall_seconds(), slept = 0;

	while (wall_seconds() - start < seconds) {
		double before, owed;

		leaf(3000000);
		before = wall_seconds();
		owed = 3 * (before - start - slept) - slept;
		nap(owed > 0 ? owed : 0);
		slept += wall_seconds() - before;
	}
	printf("%.0f\n", 100 * slept / (wall_seconds() - start));
}

FRAME void short_processes(void)
{
	for (int i = 0; i < count; i++) {
		if (fork() == 0)
			_exit(execl(arguments[0], arguments[0], "brief", NULL));
		wait(NULL);
	}
}

/* In a pid namespace of our own, the next id can be chosen. */
FRAME void reuse_pid(void)
{
	for (int round = 0; round < 2; round++) {
		FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "w");
		pid_t child;

		if (!last || fputs("499", last) < 0 || fclose(last) != 0)
			abort();
		child = fork();
		if (child == 0 && round == 0)
			replace_program(NULL);
		if (child == 0)
			_exit(worker(NULL) != NULL);
		if (wait(NULL) != 500)
			abort();
	}
}

static void crowd(void *(*function)(void *))
{
	for (int i = 0; i < count; i++)
		start_thread(function);
	if (function == blocked)
		start_thread(busy);
	say_ready();
	sleep(100);
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];

	arguments = argv;
	seconds = argc > 2 ? strtod(argv[2], NULL) : 0;
	count = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
	if (strcmp(mode, "brief") == 0)
		leaf(100000);
	if (strcmp(mode, "crowd") == 0 || strcmp(mode, "drowsy") == 0)
		crowd(mode[0] == 'c' ? blocked : drowsy);
	if (strcmp(mode, "sleep") == 0)
		work_and_sleep();
	if (strcmp(mode, "short") == 0)
		short_processes();
	if (strcmp(mode, "reuse") == 0)
		reuse_pid();
	if (strcmp(mode, "exec") == 0) {
		start_thread(replace_program);
		pause();
	}
	if (strcmp(mode, "orphan") == 0) {
		start_thread(busy);
		say_ready();
		pthread_exit(NULL);
	}
	if (strcmp(mode, "parent") == 0) {
		/* Starts a new thread and a new program, over and over, beside `count` blocked
		 * threads. */
		for (int i = 0; i < count; i++)
			start_thread(blocked);
		for (say_ready();; wait(NULL)) {
			start_thread(worker);
			if (fork() == 0)
				_exit(replace_program(NULL) != NULL);
		}
	}
	return 0;
}
