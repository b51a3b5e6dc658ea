/*
 * random_paths SECONDS: 512 functions call each other at random. Built with frame pointers, it lets
 * the frame-pointer walk be compared with the other unwinders.
 */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define FUNCTIONS 512

static void (*functions[FUNCTIONS])(int depth);
static uint64_t state = 1;

static inline uint64_t next_random(void)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return state >> 33;
}

/* `number` is three octal digits. Frame sizes vary from 32 to about 300 bytes. */
#define DEFINE(number)                                                   \
	static void function##number(int depth)                          \
	{                                                                \
		volatile char locals[8 + 0##number * 37 % 272];          \
                                                                         \
		locals[0] = 1;                                           \
		if (depth)                                               \
			functions[next_random() % FUNCTIONS](depth - 1); \
		for (int i = depth ? 1 : 3000; i > 0; i--)               \
			locals[0] += 3;                                  \
	}
#define LIST(number) functions[0##number] = function##number;
/* clang-format off */
#define EIGHT(each, p) \
	each(p##0) each(p##1) each(p##2) each(p##3) each(p##4) each(p##5) each(p##6) each(p##7)
#define SIXTY_FOUR(each, p) \
	EIGHT(each, p##0) EIGHT(each, p##1) EIGHT(each, p##2) EIGHT(each, p##3) \
	EIGHT(each, p##4) EIGHT(each, p##5) EIGHT(each, p##6) EIGHT(each, p##7)
#define ALL(each) \
	SIXTY_FOUR(each, 0) SIXTY_FOUR(each, 1) SIXTY_FOUR(each, 2) SIXTY_FOUR(each, 3) \
	SIXTY_FOUR(each, 4) SIXTY_FOUR(each, 5) SIXTY_FOUR(each, 6) SIXTY_FOUR(each, 7)
/* clang-format on */

ALL(DEFINE)

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;

	ALL(LIST)
	while ((double)clock() < seconds * CLOCKS_PER_SEC) {
		for (int i = 0; i < 1000; i++)
			functions[next_random() % FUNCTIONS](10 + (int)(next_random() % 40));
	}
	return 0;
}
