/* Native functions for the interpreters' tests to call. Each burns for about so many nanoseconds.
 */
#define KEPT __attribute__((noinline))

static inline __attribute__((always_inline)) int burn(int rounds)
{
	for (volatile int left = rounds; left > 0; left--)
		continue;
	return rounds;
}

KEPT int leaf(int rounds)
{
	return burn(rounds);
}

KEPT int leaf_a(int rounds)
{
	return burn(rounds);
}

KEPT int leaf_b(int rounds)
{
	return burn(rounds);
}

KEPT int call_back(int (*function)(void))
{
	return function() + 1;
}
