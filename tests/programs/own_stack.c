/* Prints its own stack, as a handler sees it, in one of several plights: own_stack PLIGHT [PLUGIN
 * [EARLIER]]
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "unwind/unspool.h"

#define STACK_SIZE ((size_t)65536)
#define PAINT 0xa5
#define ROOM 64
#define KEPT __attribute__((noinline))

static struct unspool_space *space;
static uint8_t handler_stack[STACK_SIZE];
static void (*volatile last_call)(void);
static volatile int after;

static const char *name_of(uint64_t address)
{
	struct unspool_location location = { .size = sizeof(location) };
	struct unspool_function function = { .size = sizeof(function) };

	if (!unspool_space_locate(space, address, &location) && location.image)
		unspool_image_function(location.image, location.address, &function);
	return function.name ?: "?";
}

static void on_signal(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		      void *context)
{
	static uint64_t frames[ROOM];
	size_t count = ROOM, untouched = 0;
	enum unspool_stop stop;

	unspool_backtrace_context(space, context, frames, &count, &stop);
	while (handler_stack[untouched] == PAINT)
		untouched++;
	unspool_space_flush(space);
	printf("%td bytes of stack\n", (uint8_t *)&count - (handler_stack + untouched));
	for (size_t i = 0; i < count; i++)
		printf("%s;", name_of(frames[i]));
	puts(unspool_stop_text(stop));
	exit(0);
}

static KEPT void crash(void)
{
	static int *volatile nowhere;

	*nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static KEPT void middle(void)
{
	volatile char *room = __builtin_alloca(after + 100);

	room[0] = 1;
	last_call(); /* NOLINT(clang-analyzer-core.CallAndMessage) */
	after++;
}

static KEPT void outer(void)
{
	middle();
	after++;
}

static KEPT void in_fiber(void)
{
	static ucontext_t fiber;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE };
	makecontext(&fiber, outer, 0);
	setcontext(&fiber);
}

static uint64_t random_word(const uint64_t *stack, const uint64_t *code, size_t code_count)
{
	switch (random() % 4) {
	case 0:
		return random() % 8 ? (uint64_t)random() << (random() % 34)
				    : -(uint64_t)(random() % 64);
	case 1:
		return (uintptr_t)stack + (uint64_t)random() % (3 * STACK_SIZE) - STACK_SIZE;
	default:
		return code[(size_t)random() % code_count] + (random() % 4 ? 1 : random() % 4096);
	}
}

/* Every register and word of the stack is a wild number, a nearby pointer or a code address. */
static int walk_garbage(void)
{
	uint8_t *guarded =
		mmap(NULL, 3 * STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t *stack = (uint64_t *)(guarded + STACK_SIZE), code[ROOM], frames[ROOM];
	size_t code_count = ROOM - 2, longest = 0;
	enum unspool_stop stop;
	struct sigaction action;
	ucontext_t context;

	mprotect(stack, STACK_SIZE, PROT_READ | PROT_WRITE);
	unspool_backtrace(space, code, &code_count, &stop);
	sigaction(SIGSEGV, NULL, &action);
	code[code_count++] = (uintptr_t)action.sa_restorer - 1;
	code[code_count++] = (uintptr_t)middle;
	for (int round = 0; round < 200000; round++) {
		size_t count = ROOM;

		for (size_t i = 0; round % 1000 == 0 && i < STACK_SIZE / sizeof(*stack); i++)
			stack[i] = random_word(stack, code, code_count);
		for (size_t i = 0; i < 35; i++)
			((uint64_t *)&context.uc_mcontext)[i % (sizeof(mcontext_t) / 8)] =
				random_word(stack, code, code_count);
		unspool_backtrace_context(space, &context, frames, &count, &stop);
		longest = count > longest ? count : longest;
	}
	printf("survived, with up to %zu frames\n", longest);
	return 0;
}

static void *fiber_stack;

static void walk_in_fiber(void)
{
	uint64_t frames[ROOM];
	enum unspool_stop stop;

	unspool_backtrace(space, frames, &(size_t){ ROOM }, &stop);
}

/* A fiber's stack lies just below the thread's, with no guard between. Then it is freed. */
static void *walk_freed_stack(void *unused)
{
	ucontext_t home, fiber;
	uint64_t frames[ROOM];
	enum unspool_stop stop;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = fiber_stack, .ss_size = STACK_SIZE };
	fiber.uc_link = &home;
	makecontext(&fiber, walk_in_fiber, 0);
	swapcontext(&home, &fiber);
	munmap(fiber_stack, STACK_SIZE);
	unspool_backtrace_context(space, &fiber, frames, &(size_t){ ROOM }, &stop);
	puts(unspool_stop_text(stop));
	return unused;
}

static int run_without_guard(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	fiber_stack = mmap(NULL, 5 * STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, (char *)fiber_stack + STACK_SIZE, 4 * STACK_SIZE);
	return pthread_create(&thread, &attributes, walk_freed_stack, NULL)
		       ?: pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK };

	if (argc < 2 || unspool_space_create_self(NULL, &space))
		return 2;
	if (strcmp(argv[1], "unguarded") == 0)
		return run_without_guard();
	memset(handler_stack, PAINT, STACK_SIZE);
	sigaltstack(&(stack_t){ .ss_sp = handler_stack, .ss_size = STACK_SIZE }, NULL);
	action.sa_flags |= SA_RESETHAND;
	if (strcmp(argv[1], "garbage") == 0) {
		signal(SIGSEGV, SIG_DFL);
		return walk_garbage();
	}
	sigaction(SIGSEGV, &action, NULL);
	last_call = strcmp(argv[1], "null") == 0 ? NULL : crash;
	if (strcmp(argv[1], "fiber") == 0)
		in_fiber();
	/* The set-up sees the first of two libraries, and the second then takes its place. */
	if (argc == 4) {
		void *replaced = dlopen(argv[3], RTLD_NOW);

		unspool_space_flush(space);
		dlclose(replaced);
	}
	if (argc >= 3)
		((void (*)(void (*)(void)))dlsym(dlopen(argv[2], RTLD_NOW), "first"))(outer);
	outer();
	return 1;
}
