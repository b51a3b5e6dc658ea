/*
 * Frames of every shape that compilers make, each run briefly, for the single-step oracle:
 * shapes [SEED [ROUNDS [switches]]]. With the third argument it also changes stacks.
 */
#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "stack_switches.h"

#define SHAPE static __attribute__((noinline))

static volatile long sink;
static jmp_buf escape;
static sigjmp_buf escape_from_signal;

SHAPE void touch(void *memory, size_t size)
{
	memset(memory, 1, size);
	__asm__ volatile("" : : "r"(memory) : "memory");
}

SHAPE long shrink_wrapped(long n)
{
	char buffer[64];

	if (n & 1)
		return n + 1;
	touch(buffer, sizeof(buffer));
	return buffer[n & 63] + n;
}

SHAPE long tail_call(long n)
{
	sink += shrink_wrapped(n);
	return shrink_wrapped(n + 1);
}

SHAPE long many_arguments(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
	return a + b * c + d * e + f * g + h * i + sink;
}

SHAPE long variadic(int count, ...)
{
	va_list arguments;
	long sum = 0;

	va_start(arguments, count);
	while (count--)
		sum += va_arg(arguments, long);
	va_end(arguments);
	return sum;
}

SHAPE long variable_frame(long n)
{
	long sum = 0;

	for (long i = 1; i < 3; i++) {
		char sized[(n & 63) + i];
		char *more = alloca((size_t)(n & 31) + 1);

		touch(sized, sizeof(sized));
		touch(more, 1);
		sum += sized[0] + more[0];
	}
	return sum;
}

SHAPE long realigned(long n)
{
	_Alignas(64) char aligned[128];

	touch(aligned, sizeof(aligned));
	return aligned[n & 127];
}

SHAPE long realigned_and_variable(long n, long b, long c, long d, long e, long f, long on_stack)
{
	_Alignas(64) char aligned[64];
	char sized[(n & 63) + 1];

	touch(aligned, sizeof(aligned));
	touch(sized, sizeof(sized));
	return many_arguments(aligned[1], sized[0], b, c, d, e, f, on_stack, n);
}

SHAPE long large_frame(long n)
{
	char pages[70000];

	touch(pages, 16);
	return pages[n & 15];
}

SHAPE __attribute__((noreturn)) void never_returns(long n)
{
	sink += n;
	longjmp(escape, 1);
}

SHAPE __attribute__((cold)) void rarely(long n)
{
	sink += n;
}

SHAPE long with_cold_part(long n)
{
	long kept = shrink_wrapped(n);

	if (n % 3 == 0) {
		rarely(kept);
		kept += tail_call(n);
		rarely(kept);
	}
	if (n % 5 == 0)
		never_returns(kept);
	return kept + tail_call(kept);
}

SHAPE long jump_back(long n)
{
	return setjmp(escape) ? 0 : with_cold_part(n);
}

SHAPE long computed_goto(long n)
{
	static const void *const labels[] = { &&add, &&call, &&done };
	long sum = 0;

	goto *labels[n++ % 3];
add:
	sum += n;
	goto *labels[n++ % 3];
call:
	sum += tail_call(sum);
	goto *labels[n++ % 3];
done:
	return sum;
}

SHAPE int compare_longs(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

SHAPE long through_libc(long n)
{
	long numbers[] = { n, 3, n * 7 % 5, 1, 9 };
	struct timespec now;
	char text[64];

	qsort(numbers, 5, sizeof(long), compare_longs);
	clock_gettime(CLOCK_MONOTONIC, &now);
	return snprintf(text, sizeof(text), "%ld %g %s", numbers[1], (double)n / 3, "text");
}

SHAPE void on_signal(int number)
{
	sink += tail_call(number);
	if (number == SIGUSR1)
		raise(SIGUSR2);
	if (number == SIGALRM)
		siglongjmp(escape_from_signal, 1);
	sink++;
}

SHAPE long signals(long n)
{
	raise(SIGUSR1);
	if (!sigsetjmp(escape_from_signal, 1))
		raise(SIGALRM);
	return n;
}

SHAPE long return_address_in_register(long n)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (child == 0)
		_exit(0);
	waitpid(child, NULL, 0);
	return n;
}

SHAPE long jump_table(long n)
{
	switch (n % 12) {
	case 0:
		return tail_call(n) + 1;
	case 1:
		return many_arguments(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8) +
		       1;
	case 2:
		return variadic(8, n, n, n, n, n, n, n, n) + 1;
	case 3:
		return variable_frame(n);
	case 4:
		return realigned(n) + 1;
	case 5:
		return realigned_and_variable(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6) + 1;
	case 6:
		return large_frame(n) + 1;
	case 7:
		return jump_back(n) + jump_back(n * 3) + jump_back(n * 5);
	case 8:
		return computed_goto(n + 1) + 1;
	case 9:
		return through_libc(n) + 1;
	case 10:
		return signals(n) + 1;
	default:
		return return_address_in_register(n) + 1;
	}
}

/* The oracle tells stacks apart by their aligned addresses. */
static _Alignas(OTHER_STACK_SIZE) char stacks[3][OTHER_STACK_SIZE];
static void *main_context, *fiber_context;

#define TOP_OF(stack) ((stack) + OTHER_STACK_SIZE - 64)

SHAPE void away_from_home(void)
{
	sink += variable_frame(sink & 31) + tail_call(sink);
}

SHAPE void jumping_fiber(void)
{
	for (;;) {
		away_from_home();
		jump_context(&fiber_context, main_context);
	}
}

#ifndef NO_UCONTEXT
static ucontext_t home, fiber;

SHAPE void swapping_fiber(void)
{
	away_from_home();
	swapcontext(&fiber, &home);
	away_from_home();
}
#endif

SHAPE void switch_stacks(void)
{
	on_stack(away_from_home, TOP_OF(stacks[0]));
	on_stack_untabled(away_from_home, TOP_OF(stacks[0]));
	if (!fiber_context)
		fiber_context = new_context(jumping_fiber, TOP_OF(stacks[1]));
	jump_context(&main_context, fiber_context);
#ifndef NO_UCONTEXT
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stacks[2], .ss_size = OTHER_STACK_SIZE - 64 };
	fiber.uc_link = &home;
	makecontext(&fiber, swapping_fiber, 0);
	swapcontext(&home, &fiber);
	swapcontext(&home, &fiber);
#endif
	sink++;
}

#if defined(USES_XRAY)
int __xray_set_handler(void (*handler)(int function, int kind));
int __xray_patch(void);

__attribute__((xray_never_instrument)) static void on_trace(int function, int kind)
{
	sink += function + kind;
}

static void patch_code(void)
{
	__xray_set_handler(on_trace);
	__xray_patch();
}
#elif defined(PATCHES_ITSELF)
__asm__(".text; on_trace: nop; ret");
extern char on_trace[] __attribute__((visibility("hidden")));

/* Writes a call over the five nops at a function's entry. */
static void patch_code(void)
{
	char *entry = (char *)tail_call;
	int distance = (int)(on_trace - (entry + 5));

	mprotect(entry - (size_t)entry % 4096, 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
	entry[0] = (char)0xe8;
	memcpy(entry + 1, &distance, sizeof(distance));
}
#else
static void patch_code(void)
{
}
#endif

int main(int argc, char **argv)
{
	long seed = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	long rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 24;

	signal(SIGUSR1, on_signal);
	signal(SIGUSR2, on_signal);
	signal(SIGALRM, on_signal);
	patch_code();
	for (long n = seed; n < seed + rounds; n++) {
		sink += jump_table(n);
		if (argc > 3 && n % 12 == 0)
			switch_stacks();
	}
	return 0;
}
