/* Takes 500 page faults slowly, and then 49,500 quickly. */
#include <sys/mman.h>

#include "chain.h"

#define PAGES 500
#define SIZE ((size_t)PAGES * 4096)

FRAME void slowly(volatile char *pages)
{
	for (size_t i = 0; i < SIZE; i += 4096) {
		pages[i] = 1;
		leaf(300000);
	}
}

FRAME void quickly(volatile char *pages)
{
	for (int round = 0; round < 99; round++) {
		madvise((void *)pages, SIZE, MADV_DONTNEED);
		for (size_t i = 0; i < SIZE; i += 4096)
			pages[i] = 1;
	}
}

int main(void)
{
	char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(pages, SIZE, MADV_NOHUGEPAGE);
	slowly(pages);
	quickly(pages);
	return 0;
}
