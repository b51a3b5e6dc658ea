/*
 * Frames of many shapes, for any architecture. It needs no library, so it can be linked as Mach-O
 * and still run here. With -DWITH_LIBC it goes through the C library too.
 */
#include <stdarg.h>
#include <stddef.h>
#ifdef WITH_LIBC
#include <stdio.h>
#include <stdlib.h>
#endif

#define SHAPE static __attribute__((noinline))

static volatile long sink;

SHAPE long touch(volatile char *memory)
{
	return memory[0] = 1;
}

SHAPE long leaf_with_frame(long n)
{
	volatile char buffer[200];

	buffer[n & 63] = 1;
	return buffer[n & 63];
}

SHAPE long shrink_wrapped(long n)
{
	char buffer[64];

	return n & 1 ? n + 1 : touch(buffer) + n;
}

SHAPE long tail_call(long n)
{
	sink += shrink_wrapped(n);
	return shrink_wrapped(n + 1);
}

/* Each keeps another number of values in callee-saved registers. */
#define KEEPS(name, sum)                                                                   \
	SHAPE long name(long n)                                                            \
	{                                                                                  \
		long a = sink + 1, b = sink + 2, c = sink + 3, d = sink + 4, e = sink + 5; \
		long f = sink + 6, g = sink + 7, h = sink + 8, called = tail_call(n);      \
                                                                                           \
		(void)a, (void)b, (void)c, (void)d, (void)e, (void)f, (void)g, (void)h;    \
		return (sum);                                                              \
	}
KEEPS(keeps_one, called ^ a)
KEEPS(keeps_three, ((called ^ a) + b) ^ c)
KEEPS(keeps_five, ((((called ^ a) + b) ^ c) + d) ^ e)
KEEPS(keeps_eight, (((((((called ^ a) + b) ^ c) + d) ^ e) + f) ^ g) + h)

SHAPE long keeps_doubles(long n)
{
	double a = (double)sink, b = (double)sink + 2, c = (double)sink * 3;

	return (long)((((double)keeps_three(n) * a) + b) * c);
}

SHAPE long variadic(int count, ...)
{
	va_list arguments;
	long sum = 0;

	va_start(arguments, count);
	while (count--)
		sum += shrink_wrapped(va_arg(arguments, long));
	va_end(arguments);
	return sum;
}

SHAPE long variable_frame(long n)
{
	char sized[(n & 63) + 1];

	return touch(sized) + keeps_eight(n) + n;
}

SHAPE long realigned(long n)
{
	_Alignas(64) char aligned[128];

	return touch(aligned) + n;
}

SHAPE long large_frame(long n)
{
	char page[3000];

	return touch(page) + keeps_one(n) + n;
}

/* NOLINTNEXTLINE(misc-no-recursion): it is one of the shapes. */
SHAPE long recursive(long n)
{
	return n < 2 ? keeps_five(n) : recursive(n - 1) ^ recursive(n - 2) << 1;
}

#ifdef WITH_LIBC
SHAPE int compare_longs(const void *a, const void *b)
{
	return (int)(tail_call(*(const long *)a) - *(const long *)b);
}

SHAPE long through_library(long n)
{
	long numbers[] = { n, 3, 1, 9 };
	char *text = malloc(64);

	qsort(numbers, 4, sizeof(long), compare_longs);
	n = snprintf(text, 64, "%ld %g %s", numbers[1], (double)n / 3, "text");
	free(text);
	return n;
}
#else
#define through_library leaf_with_frame
#endif

SHAPE long jump_table(long n)
{
	static long (*volatile indirect)(long) = keeps_five;

	switch (n) {
	case 0:
		return tail_call(n) + 1;
	case 1:
		return variadic(9, n, n + 1, n, n, n, n, n, n, n) + 1;
	case 2:
		return variable_frame(n);
	case 3:
		return realigned(n) + 1;
	case 4:
		return large_frame(n) + 1;
	case 5:
		return keeps_doubles(n) + 1;
	case 6:
		return recursive(3) + 1;
	case 7:
		return leaf_with_frame(n) + 1;
	case 8:
		return indirect(n);
	default:
		return through_library(n) + 1;
	}
}

int main(void)
{
	for (long n = sink; n < 10; n++)
		sink += jump_table(n);
	return 0;
}
