/* A program without a C library, whose first function looks like any other. */
#define FRAME __attribute__((noinline))

static volatile unsigned long sink;

FRAME void leaf(void)
{
	for (unsigned long round = 0; round < 1000000000; round++)
		sink = round;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker asks for this name. */
void _start(void)
{
	leaf();
	/* exit(0), which the compiler takes to return. */
	__asm__ volatile("syscall" : : "a"(60), "D"(0));
}
