/* A library that needs nothing else. -DNAME names it, and -DPADDING sizes its frame. */
#ifndef NAME
#define NAME first
#define PADDING 100
#endif

void NAME(void (*callback)(void))
{
	volatile char padding[PADDING];

	padding[0] = 1;
	callback();
	padding[1] = 1;
}
