/* Waits that are known by construction: waits MODE. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define MOST_THREADS 5

static pthread_mutex_t locks[2] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static pthread_barrier_t barrier;
/* Counting after a call keeps it from being a tail call. */
static volatile unsigned long calls;

FUNCTION static void spin(double seconds)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((double)(now.tv_sec - start.tv_sec) + (double)(now.tv_nsec - start.tv_nsec) / 1e9 <
	       seconds);
}

FUNCTION static void nap(useconds_t microseconds)
{
	usleep(microseconds);
	calls++;
}

FUNCTION static void fetch(int fd)
{
	char byte;

	calls += (unsigned long)read(fd, &byte, 1);
}

FUNCTION static void reap(void)
{
	wait(NULL);
	calls++;
}

/* It waits 0.3 s for each of a timer, a pipe and a child. */
static void causes(void)
{
	int ends[2];

	nap(300000);
	if (pipe(ends) != 0)
		return;
	if (fork() == 0) {
		usleep(300000);
		calls += (unsigned long)write(ends[1], "", 1);
		usleep(300000);
		_exit(0);
	}
	fetch(ends[0]);
	reap();
}

FUNCTION static void *transfer(void *unused)
{
	for (int i = 0; i < 3000; i++) {
		pthread_mutex_lock(&locks[0]);
		nap(2000);
		pthread_mutex_unlock(&locks[0]);
	}
	return unused;
}

FUNCTION static void *compute(void *unused)
{
	spin(1);
	return unused;
}

/* The first two threads take the locks in opposite orders. The others wait behind them. */
FUNCTION static void *take_both(void *argument)
{
	size_t index = (size_t)argument;

	pthread_setname_np(pthread_self(), index == 0 ? "first" : index == 1 ? "second" : "behind");
	if (index < 2)
		pthread_mutex_lock(&locks[index]);
	pthread_barrier_wait(&barrier);
	pthread_mutex_lock(&locks[index != 1]);
	calls++;
	return NULL;
}

static void run(size_t count, void *(*function)(void *))
{
	pthread_t threads[MOST_THREADS];

	pthread_barrier_init(&barrier, NULL, (unsigned)count);
	for (size_t i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, function, (void *)i);
	puts("ready");
	fflush(stdout);
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

int main(int count, char **arguments)
{
	const char *mode = arguments[count - 1];

	if (strcmp(mode, "causes") == 0) {
		causes();
	} else if (strcmp(mode, "contended") == 0) {
		run(4, transfer);
	} else if (strcmp(mode, "crowded") == 0) {
		run(2, compute);
	} else if (strcmp(mode, "deadlock") == 0) {
		run(MOST_THREADS, take_both);
	} else if (strcmp(mode, "libc") == 0) {
		pthread_t thread;

		/* This thread has no function of the program's own. */
		pthread_create(&thread, NULL, (void *(*)(void *))(void (*)(void))usleep,
			       (void *)300000);
		pthread_join(thread, NULL);
	} else if (strcmp(mode, "brief") == 0) {
		/* Its spinning must show as running. A nice value would not stop preemption. */
		if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) != 0)
			return 1;
		spin(0.2);
		nap(600000);
		spin(0.2);
	} else {
		spin(1);
		nap(2000000);
		spin(0.2);
	}
	return 0;
}
