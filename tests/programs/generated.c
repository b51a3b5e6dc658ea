/* Spins under code in anonymous memory that has neither tables nor a frame pointer. */
#include <string.h>
#include <sys/mman.h>

/* push %rbx; push %rbp; sub $40, %rsp; xor %ebp, %ebp; call *%rdi; add $40, %rsp; pop; pop; ret */
static const unsigned char code[] = { 0x53, 0x55, 0x48, 0x83, 0xec, 0x28, 0x31, 0xed, 0xff,
				      0xd7, 0x48, 0x83, 0xc4, 0x28, 0x5d, 0x5b, 0xc3 };

static void leaf(void)
{
	for (volatile long i = 0; i < 600000000; i++)
		continue;
}

int main(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof(code));
	mprotect(page, 4096, PROT_READ | PROT_EXEC);
	((void (*)(void (*)(void)))page)(leaf);
	return 0;
}
