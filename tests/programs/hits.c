/*
 * Calls hit(), which writes nothing, 1,000 times in each of three places: the first thread, a
 * second one, and a child. With an argument, each does so 5 times, under 300 KiB of stack.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int depth;

__attribute__((noinline)) int hit(void);

int hit(void)
{
	return write(STDOUT_FILENO, "", 0) != 0;
}

__attribute__((noinline)) static void descend(int left) // NOLINT(misc-no-recursion)
{
	volatile char frame[1024];

	frame[0] = 0;
	if (left)
		descend(left - 1);
	for (int i = 0; !left && i < (depth ? 5 : 1000); i++)
		frame[0] = (char)hit();
	frame[1] = frame[0];
}

static void *begin(void *unused)
{
	descend(depth);
	return unused;
}

int main(int count, char **arguments)
{
	pthread_t thread;
	pid_t child;

	(void)arguments;
	depth = count > 1 ? 300 : 0;
	begin(NULL);
	if (pthread_create(&thread, NULL, begin, NULL) || pthread_join(thread, NULL) ||
	    (child = fork()) < 0)
		abort();
	if (child)
		wait(NULL);
	else
		begin(NULL);
	return 0;
}
